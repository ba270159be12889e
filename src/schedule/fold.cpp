#include "schedule/fold.hpp"

#include "base/vectors.hpp"
#include "graph/eval/semantics.hpp"

namespace ingot::schedule {

Formulas formulas_of_fold(const Tracer& trace) {
  const Node& anchor = *trace.stage.anchor;
  const prim::Reduce* fold = trace.stage.fold();
  Formulas f;
  f.identity = fold ? fold->identity : std::vector{Scalar(anchor.types[0].dtype, 0)};
  f.is_float_sum = fold ? adds_floats(fold->combiner) : is_float(anchor.types[0].dtype);
  f.update = trace([&](Evaluator& e) {
    const loops::Registers accumulators = e.parameters(f.identity);
    return e.combine(accumulators,
                     transformed(sequence(0, anchor.operands.size()),
                                 [&](int operand) { return e.anchor_operand(operand); }));
  });
  f.merge = trace([&](Evaluator& e) {
    const loops::Registers first = e.parameters(f.identity);
    return e.combine(first, e.parameters(f.identity));
  });
  return trace.finished(std::move(f));
}

Index contraction_operand_index(const Stage& stage, int operand) {
  return plan::product_operand_index(*stage.anchor, stage.anchor->as<prim::Contract>()->batch_rank,
                                     variables_of(stage.axes), variables_of(stage.reduction),
                                     operand);
}

}  // namespace ingot::schedule
