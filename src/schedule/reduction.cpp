// Reductions, and contractions whose operands are not packed, such as depthwise convolutions.
#include "schedule/cpu/schedules.hpp"
#include "schedule/fold.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/kind.hpp"

namespace ingot::schedule {
namespace {

class ReductionKind final : public Kind {
 public:
  bool matches(const Node& anchor) const override {
    return anchor.as<prim::Reduce>() || anchor.as<prim::Contract>();
  }

  int reduced_rank(const Node& anchor) const override {
    const auto* reduce = anchor.as<prim::Reduce>();
    return reduce ? reduce->rank : anchor.as<prim::Contract>()->reduce_rank;
  }

  Index operand_index(const Stage& stage, int operand) const override {
    return stage.fold() ? Kind::operand_index(stage, operand)
                        : contraction_operand_index(stage, operand);
  }

  Formulas formulas(const Tracer& trace) const override { return formulas_of_fold(trace); }
  Sym flops(const Stage& stage) const override { return terms_of(stage) * (stage.fold() ? 1 : 2); }

  Work on_cpu(const Job& job) const override {
    return job.order.reduces_rows ? schedule_row_reduction(job) : schedule_window(job);
  }
  Work on_gpu(const Job& job) const override {
    return wants_block_for_each_row(job) ? schedule_block_reduction(job) : schedule_points(job);
  }
};

}  // namespace

const Kind& reduction_kind() {
  static const ReductionKind kind;
  return kind;
}

}  // namespace ingot::schedule
