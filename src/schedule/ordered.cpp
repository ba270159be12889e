// Scans and scatters. Their results depend on the order along some axes, which are walked one
// element at a time; vectors and threads take the others.
#include "base/vectors.hpp"
#include "schedule/schedules.hpp"

namespace ingot::schedule {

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

}  // namespace ingot::schedule
