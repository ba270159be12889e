// A scatter makes the updates that may meet one at a time, in order. Vectors and threads take the
// other axes.
#include "base/vectors.hpp"
#include "schedule/kind.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Lanes;

Work schedule_scatter(const Job& job) {
  const loops::Formula& formula = job.formulas.finish;
  // Updates that differ along an axis which is also one of the result's never meet.
  std::vector<Axis> apart;
  std::vector<Axis> in_order;
  for (const Axis& axis : job.stage.axes) {
    if (axis.extent == 1) continue;
    const bool is_kept =
        axis.variable.atom() && contains(job.stage.writes[0].destination, axis.variable);
    (is_kept ? apart : in_order).push_back(axis);
  }
  const bool has_vectors =
      !job.core.is_gpu() && !apart.empty() && apart.back() == job.stage.axes.back();
  const Axis across = has_vectors ? take_innermost(apart) : Axis{0, 1};
  const auto emit = [=, &job, &formula](Builder& b, const Point& enclosing, const Sym& unit) {
    const Point slice = enclosing.with(apart, split_position(b, unit, extents_of(apart)));
    for_each_point(b, in_order, slice, [&](const Point& point) {
      for_each_vector(b, across.extent, job.lanes(), [&](const Sym& first, const Lanes& lanes) {
        instantiate(b, formula, point.with(across, first + lanes.index).bindings(), lanes);
      });
    });
  };
  const Sym steps = product(extents_of(in_order)) * ceil_div(across.extent, job.lanes());
  return {"scatter", product(extents_of(apart)), steps * formula.cost(), emit};
}

class ScatterKind final : public Kind {
 public:
  bool matches(const Node& anchor) const override { return anchor.as<prim::Scatter>(); }
  Traversal traversal() const override { return Traversal::Ordered; }

  Formulas formulas(const Tracer& trace) const override {
    return {.finish = trace([&](Evaluator& e) {
              e.scatter(*trace.stage.anchor->as<prim::Scatter>());
              return loops::Registers{};
            })};
  }

  Work on_cpu(const Job& job) const override { return schedule_scatter(job); }
};

}  // namespace

const Kind& scatter_kind() {
  static const ScatterKind kind;
  return kind;
}

}  // namespace ingot::schedule
