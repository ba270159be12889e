// Stages that only map and move elements.
#include "base/vectors.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/kind.hpp"

namespace ingot::schedule {
namespace {

/// A long innermost axis is cut into pieces of this many elements, for threads to share.
constexpr int64_t kPiece = 4096;
constexpr int64_t kShortRowVectors = 2;

/// Vectors run along the innermost axis of the result.
Work schedule_map(const Job& job) {
  const loops::Formula& formula = job.formulas.finish;
  std::vector<Axis> outer = coalesce(job.order.axes, formula.expressions());
  const Axis inner = take_innermost(outer);
  // Finding a unit's place takes divisions, which a short row doesn't repay.
  const bool takes_rows =
      outer.size() > 1 && provably_le(inner.extent, kShortRowVectors * job.lanes());
  const Axis middle = takes_rows ? take_innermost(outer) : Axis{0, 1};
  const bool is_cut = !provably_le(inner.extent, 2 * kPiece);
  const Shape units = joined(extents_of(outer), Shape{is_cut ? ceil_div(inner.extent, kPiece) : 1});

  const auto emit = [=, &job, &formula](loops::Builder& b, const Point& enclosing,
                                        const Sym& unit) {
    const Index digits = split_position(b, unit, units);

    const Sym start = digits.back() * kPiece;
    const Sym length = is_cut ? min(inner.extent - start, kPiece) : inner.extent;
    for_each_point(b, {middle}, enclosing.with(outer, digits), [&](const Point& point) {
      specialize(b, tests_outside(formula, point, {inner}), [&] {
        for_each_vector(b, length, job.lanes(), [&](const Sym& first, const loops::Lanes& lanes) {
          instantiate(b, formula, point.with(inner, start + first + lanes.index).bindings(), lanes);
        });
      });
    });
  };
  const Sym length = is_cut ? min(inner.extent, kPiece) : inner.extent;
  return {"map", product(units), middle.extent * ceil_div(length, job.lanes()) * formula.cost(),
          emit};
}

class MapKind final : public Kind {
 public:
  bool matches(const Node&) const override { return false; }
  Formulas formulas(const Tracer& trace) const override { return trace.finished({}); }

  Sym flops(const Stage& stage) const override {
    return terms_of(stage) * std::ranges::count_if(stage.nodes, &Node::as<prim::Map>);
  }

  Work on_cpu(const Job& job) const override {
    const std::optional<Work> transposition = schedule_transposition(job);
    return transposition ? *transposition : schedule_map(job);
  }
  Work on_microcontroller(const Job& job) const override { return schedule_map(job); }
  Work on_gpu(const Job& job) const override { return schedule_points(job); }
};

}  // namespace

const Kind& map_kind() {
  static const MapKind kind;
  return kind;
}

}  // namespace ingot::schedule
