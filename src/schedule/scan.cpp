// A scan walks its axis one element at a time. Vectors and threads take the others.
#include "schedule/fold.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/kind.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Lanes;

Work schedule_scan(const Job& job) {
  const Formulas& f = job.formulas;
  std::vector<Axis> outer = job.order.axes;
  const Axis across =
      job.order.reduces_rows || job.core.is_gpu() ? Axis{0, 1} : take_innermost(outer);
  const Axis along = job.stage.reduction[0];
  const auto emit = [=, &job, &f](Builder& b, const Point& enclosing, const Sym& unit) {
    const Point row = enclosing.with(outer, split_position(b, unit, extents_of(outer)));
    for_each_vector(b, across.extent, job.lanes(), [&](const Sym& first, const Lanes& lanes) {
      const Point start = row.with(across, first + lanes.index);
      scan_along(
          b, f, Accumulators(b, f.identity, lanes.count()), along.extent,
          [&](const Sym& k) { return start.with(along, k); }, lanes);
    });
  };
  const Sym steps = ceil_div(across.extent, job.lanes()) * along.extent;
  return {"scan", product(extents_of(outer)), steps * (f.update.cost() + f.finish.cost()), emit};
}

class ScanKind final : public Kind {
 public:
  bool matches(const Node& anchor) const override { return anchor.as<prim::Scan>(); }
  Traversal traversal() const override { return Traversal::Ordered; }
  Formulas formulas(const Tracer& trace) const override { return formulas_of_fold(trace); }

  Work on_cpu(const Job& job) const override { return schedule_scan(job); }
  Work on_gpu(const Job& job) const override {
    // So few rows can spare a warp each, in case they turn out long.
    const bool may_be_long = provably_le(product(extents_of(job.stage.axes)), kWarp) &&
                             !provably_le(job.stage.reduction[0].extent, kWarp);
    return may_be_long || wants_block_for_each_row(job) ? schedule_block_scan(job)
                                                        : schedule_scan(job);
  }
};

}  // namespace

const Kind& scan_kind() {
  static const ScanKind kind;
  return kind;
}

}  // namespace ingot::schedule
