// A softmax and the product that follows it, along with the product of queries and keys if fusion
// finds that behind the scores. The stage reduces over the keys, and then over that product's
// depth.
#include "schedule/attention.hpp"

#include "base/vectors.hpp"
#include "ops/attention/softmax_product.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/kind.hpp"

namespace ingot::schedule {
namespace {

class AttentionKind final : public Kind {
 public:
  bool matches(const Node& anchor) const override {
    return anchor.as<composites::SoftmaxProduct>();
  }

  Traversal traversal() const override { return Traversal::Tiled; }
  bool takes_regions() const override { return false; }

  Index operand_index(const Stage& stage, int operand) const override {
    if (operand >= kFirstKey) return variables_of(part(stage.axes, 0, stage.axes.size() - 1));
    return plan::product_operand_index(*stage.anchor, stage.anchor->operands[1].rank() - 2,
                                       variables_of(stage.axes), {stage.reduction[0].variable},
                                       operand);
  }

  Access access(const Stage&, int) const override { return Access::Copied; }

  bool absorbs(const Stage& stage, const Node& contraction, const Index& index) const override {
    return contraction.as<prim::Contract>()->is_absorbed() &&
           pairs_queries_with_keys(contraction, index, stage.axes.end()[-2].variable,
                                   stage.reduction[0].variable);
  }

  Formulas formulas(const Tracer& trace) const override {
    using loops::Registers;
    Formulas f;
    f.update = trace([](Evaluator& e) { return Registers{e.operand_after_absorbed()}; });
    f.operands = {trace([](Evaluator& e) { return Registers{e.anchor_operand(1)}; })};
    for (int operand = 0; trace.stage.absorbed && operand < 2; ++operand)
      f.operands.push_back(
          trace([&](Evaluator& e) { return Registers{e.absorbed_operand(operand)}; }));
    for (int operand = kFirstKey;
         trace.stage.absorbed && operand < trace.stage.anchor->operands.size(); ++operand)
      f.operands.push_back(
          trace([&](Evaluator& e) { return Registers{e.anchor_operand(operand)}; }));
    return trace.finished(std::move(f));
  }

  Sym flops(const Stage& stage) const override {
    const Sym scores = product(stage.anchor->operands[0].shape());
    return 2 * scores *
           (stage.axes.back().extent + (stage.absorbed ? stage.reduction[1].extent : 0));
  }

  Work on_cpu(const Job& job) const override { return schedule_attention(job); }
  Work on_gpu(const Job& job) const override { return schedule_gpu_attention(job); }
};

}  // namespace

loops::Register is_outlier(loops::Register x) {
  return ~less_equal(abs(x), kLargestElementInRange);
}

loops::Register reciprocal_of_total(loops::Register total, ZeroWeights zeros, const Sym& keys) {
  // The total is 0 exactly if all keys are hidden.
  const loops::Register divides = zeros == ZeroWeights::Never   ? total.builder().test(keys - 1)
                                  : zeros == ZeroWeights::IfNan ? greater(total, 0)
                                                                : not_equal(total, 0);
  return where(divides, 1 / total, 0);
}

bool is_transposed(const loops::Formula& operand, const plan::Axis& rows,
                   const plan::Axis& columns) {
  return std::ranges::any_of(operand.addresses(), [&](const loops::Address& x) {
    return slope(x.offset, rows.variable) == 1 &&
           (columns.extent == 1 || depends_on(x.offset, columns.variable));
  });
}

const Kind& attention_kind() {
  static const AttentionKind kind;
  return kind;
}

}  // namespace ingot::schedule
