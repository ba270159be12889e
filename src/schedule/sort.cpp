// A sort's one accumulator is a position, and its operands are the keys.
#include "graph/eval/semantics.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/kind.hpp"

namespace ingot::schedule {
namespace {

class SortKind final : public Kind {
 public:
  bool matches(const Node& anchor) const override { return anchor.as<prim::Sort>(); }
  Traversal traversal() const override { return Traversal::Ordered; }

  Formulas formulas(const Tracer& trace) const override {
    Formulas f;
    f.before =
        trace([&](Evaluator& e) { return e.call(trace.stage.anchor->as<prim::Sort>()->before); });
    f.operands = trace.operands();
    return trace.finished(std::move(f));
  }

  Work on_cpu(const Job& job) const override {
    return orders_integers(job.stage.anchor->as<prim::Sort>()->before) ? schedule_radix_sort(job)
                                                                       : schedule_sort(job);
  }
  Work on_microcontroller(const Job& job) const override { return schedule_sort(job); }
  Work on_gpu(const Job& job) const override { return schedule_block_sort(job); }
};

}  // namespace

const Kind& sort_kind() {
  static const SortKind kind;
  return kind;
}

}  // namespace ingot::schedule
