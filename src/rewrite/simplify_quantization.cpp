// The epilogue of a short integer product takes longer than its sums, mostly in divisions.
#include <cmath>
#include <map>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/static_values.hpp"
#include "ops/quantized/quantization.hpp"

#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

bool is_plain_quantize(const Node& node) {
  const auto* quantization = node.as<composites::Quantize>();
  return quantization && is_byte(node.types[0].dtype) && quantization->precision == DType::F32 &&
         node.operands[1].dtype() == DType::F32 && product(node.operands[1].shape()) == 1 &&
         product(node.operands[2].shape()) == 1;
}

/// Such a value has been rounded otherwise than the model's floats would be, and a product with the
/// reciprocal of a scale adds less to that.
bool follows_integer_product(const Node& node, int& steps_left) {
  if (const auto* contract = node.as<prim::Contract>()) return contract->widens;
  if (node.as<composites::Requantize>()) return true;
  const bool is_elementwise = node.as<prim::Map>() || node.as<prim::View>() ||
                              node.as<prim::Concat>() || node.as<composites::Quantize>() ||
                              node.as<composites::Dequantize>();
  if (!is_elementwise || node.is_constant || --steps_left <= 0) return false;
  return std::ranges::any_of(
      node.operands, [&](Value x) { return follows_integer_product(x.node(), steps_left); });
}

std::optional<Values> multiply_by_reciprocal(const Node& node, const Values& in) {
  int steps_left = 32;
  const std::optional<Tensor> scale = StaticValues().tensor(in[1]);
  if (!scale || in[0].dtype() != DType::F32 || !follows_integer_product(node, steps_left))
    return std::nullopt;
  const float reciprocal = 1 / scale->elements<float>()[0];
  if (!std::isnormal(reciprocal)) return std::nullopt;
  return Values{quantize(in[0] * reciprocal, {operand_like(in[0], 1), in[2]}, in[2].dtype())};
}

/// dequantize(quantize(x)), with no integer between.
Value rounded(const Node& quantization, Value scale) {
  const DType type = quantization.types[0].dtype;
  const Values& in = quantization.operands;
  const Values operands{cast(in[0], DType::F32), reshape(in[1], {}),
                        cast(reshape(in[2], {}), DType::F32), reshape(scale, {})};
  return map(operands, [&](const Exprs& e) {
    const Expr low = Scalar::lowest(type).to_double() - e[2];
    const Expr high = Scalar::highest(type).to_double() - e[2];
    // A NaN is stored as 0. Adding 0 turns -0 into the 0 that an integer would give.
    Expr steps = round(e[0] / e[1]);
    if (type == DType::I8) steps = where(is_nan(steps), -e[2], steps);
    steps = where(greater(steps, low), steps, low);
    return (where(less(steps, high), steps, high) + 0) * e[3];
  });
}

}  // namespace

std::unique_ptr<Graph> simplify_quantization(const Graph& graph) {
  std::map<const Graph*, std::vector<int>> uses;
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    if (is_plain_quantize(node)) return multiply_by_reciprocal(node, in);
    if (!node.as<composites::Dequantize>() || node.types[0].dtype != DType::F32)
      return std::nullopt;
    const Node& source = node.operands[0].node();
    if (!uses.contains(node.graph)) uses[node.graph] = count_uses(*node.graph);
    if (!is_plain_quantize(source) || source.is_constant || uses[node.graph][source.id] != 1 ||
        part(node.operands, 1) != part(source.operands, 1)) {
      return std::nullopt;
    }
    return Values{rounded(in[0].node(), in[1])};
  });
}

}  // namespace ingot
