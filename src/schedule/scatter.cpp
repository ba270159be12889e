// A scatter makes the updates that may meet one at a time, in order. Vectors and threads take the
// other axes, and if the updates are sorted, also the runs of those that do meet.
#include "base/vectors.hpp"
#include "graph/scatter_axes.hpp"
#include "schedule/kind.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Lanes;
using loops::Register;

Work schedule_scatter(const Job& job) {
  const loops::Formula& formula = job.formulas.finish;
  const std::vector<Axis>& axes = job.stage.axes;
  const Axes kept = axes_apart(job.stage.writes[0].destination, variables_of(axes));
  std::vector<Axis> apart = picked(axes, kept);
  std::vector<Axis> in_order = picked(axes, other_axes(kept, axes.size()));
  std::erase_if(in_order, [](const Axis& axis) { return axis.extent == 1; });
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

/// Each update has a unit, and the first of a run makes them all. If they replace the element, the
/// last makes only its own.
Work schedule_sorted_scatter(const Job& job) {
  const Formulas& f = job.formulas;
  const std::vector<Axis>& axes = job.stage.axes;
  const bool replaces = job.stage.anchor->as<prim::Scatter>()->combiner.results[0] == 1;
  const auto emit = [&, replaces](Builder& b, const Point& enclosing, const Sym& unit) {
    const Index own = split_position(b, unit, extents_of(axes));
    const Sym& count = axes[0].extent;
    const Register place = b.evaluate(own[0]);
    const auto at = [&](Register update) {
      return enclosing.with(axes, joined(Index{b.adopt("update", update, count)}, part(own, 1)))
          .bindings();
    };
    const Register target = instantiate(b, f.target, at(place))[0];
    const auto is_in_run = [&](Register update) {
      const Register inside = minimum(maximum(update, 0), b.evaluate(count - 1));
      return equal(update, inside) & equal(instantiate(b, f.target, at(inside))[0], target);
    };
    if (replaces)
      return b.branch(~is_in_run(place + 1), [&] { instantiate(b, f.finish, at(place)); });
    b.branch(~is_in_run(place - 1), [&] {
      const loops::Variable next(place);
      b.repeat_while([&] { return is_in_run(next.get()); },
                     [&] {
                       instantiate(b, f.finish, at(next.get()));
                       next.set(next.get() + 1);
                     });
    });
  };
  return {"sorted scatter", product(extents_of(axes)), f.finish.cost(), emit};
}

class ScatterKind final : public Kind {
 public:
  bool matches(const Node& anchor) const override { return anchor.as<prim::Scatter>(); }
  Traversal traversal() const override { return Traversal::Ordered; }

  Formulas formulas(const Tracer& trace) const override {
    const prim::Scatter& scatter = *trace.stage.anchor->as<prim::Scatter>();
    Formulas f{.finish = trace([&](Evaluator& e) {
                 e.scatter(scatter);
                 return loops::Registers{};
               })};
    if (scatter.is_sorted)
      f.target = trace([&](Evaluator& e) { return loops::Registers{e.target_of(scatter)}; });
    return f;
  }

  Work on_cpu(const Job& job) const override {
    return job.stage.anchor->as<prim::Scatter>()->is_sorted ? schedule_sorted_scatter(job)
                                                            : schedule_scatter(job);
  }
};

}  // namespace

const Kind& scatter_kind() {
  static const ScatterKind kind;
  return kind;
}

}  // namespace ingot::schedule
