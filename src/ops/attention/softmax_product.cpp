#include "ops/attention/softmax_product.hpp"

#include <cmath>
#include <limits>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/composites.hpp"

namespace ingot {

Value safe_softmax(Value x, int axis) {
  const composites::SafeSoftmax meaning(normalize_axis(axis, x.rank()));
  return composite(meaning, {x}, [&](const Values& in) {
    const Value logits = widen(in[0]);
    const Value largest = reduce(logits, ScalarOp::Max, {axis}, true);
    const Value weights = exp(logits - where(equal(largest, -HUGE_VAL), 0, largest));
    const Value total = sum(weights, {axis}, true);
    return Values{cast(weights * where(equal(total, 0), 0, 1 / total), x.dtype())};
  })[0];
}

composites::SoftmaxProduct::SoftmaxProduct(ZeroWeights zeros, bool is_partial)
    : Sliceable(fmt::format("{}softmax_product{}", is_partial ? "partial_" : "",
                            zeros == ZeroWeights::Never   ? ""
                            : zeros == ZeroWeights::IfNan ? "(NaN is 0)"
                                                          : "(safe)"),
                Lowering::Whole),
      zeros(zeros),
      is_partial(is_partial) {}

Value softmax_product(Value scores, Value values, ZeroWeights zeros, const KeyRange& keys) {
  return composites::SoftmaxProduct(zeros).apply(
      keys.first ? Values{scores, values, keys.first, keys.end} : Values{scores, values});
}

Axes composites::SoftmaxProduct::result_axes(const Node& call, int operand) const {
  if (operand >= kFirstKey) return sequence(0, call.operands[operand].rank());
  return result_axes_of_product(call, call.operands[kWeighedValues].rank() - 2, 1, operand);
}

Value composites::SoftmaxProduct::apply(const Values& operands) const {
  return composite(*this, operands, [&](const Values& in) {
    const auto weigh = [&](Value weights) {
      if (zeros == ZeroWeights::IfNan) weights = where(is_nan(weights), 0, weights);
      return contract(weights, widen(in[1]), in[1].rank() - 2, 1);
    };
    if (!is_partial)
      return Values{weigh((zeros == ZeroWeights::IfAllHidden ? safe_softmax : softmax)(in[0], -1))};
    const Value largest =
        maximum(reduce(in[0], ScalarOp::Max, {-1}, true), std::numeric_limits<float>::lowest());
    const Value weights = exp(in[0] - largest);
    return Values{concat({weigh(weights), largest, sum(weights, {-1}, true)}, -1)};
  })[0];
}

bool pairs_queries_with_keys(const Node& contraction, const Index& index, const Sym& query,
                             const Sym& key) {
  const prim::Contract& contract = *contraction.as<prim::Contract>();
  const size_t rows_end = contraction.operands[0].rank() - contract.reduce_rank;
  const auto uses = [](const Index& part, const Sym& variable) {
    return std::ranges::any_of(part, [&](const Sym& x) { return depends_on(x, variable); });
  };
  return contract.reduce_rank == 1 && !uses(part(index, 0, rows_end), key) &&
         !uses(joined(part(index, 0, contract.batch_rank), part(index, rows_end)), query);
}

}  // namespace ingot
