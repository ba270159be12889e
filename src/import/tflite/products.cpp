#include "import/tflite/products.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "import/tflite/schema.hpp"
#include "ops/quantized/quantization.hpp"

namespace ingot::tflite {
namespace {

/// So many products of two bytes fit an int32.
constexpr int64_t kDeepestSumOfBytes = 1 << 16;

Value with_bias(Value sums, Value bias) {
  if (bias.dtype() != sums.dtype())
    fail("the bias must be {}, but is {}", sums.dtype(), bias.type());
  return sums + broadcast_to(reshape(bias, {product(bias.shape())}), {sums.dim(-1)});
}

}  // namespace

Value integer_product(Value x, int32_t zero_point, Value weights, Value weights_zero_point,
                      const Product& product) {
  if (bit_width(weights.dtype()) < 8) {
    weights = folded(cast(weights, DType::I8));
    weights_zero_point = folded(cast(weights_zero_point, DType::I8));
  }
  if (size_of(weights.dtype()) != 1)
    fail("quantised weights must have at most 8 bits, but are {}", weights.type());
  const auto multiply = [&](Value bytes, int32_t zero) {
    return product(less_zero_point(bytes, operand_like(bytes, zero)),
                   less_zero_point(weights, weights_zero_point));
  };
  if (size_of(x.dtype()) == 1) return multiply(x, zero_point);
  if (x.dtype() != DType::I16 || zero_point != 0)
    fail("a quantised input must be bytes, or int16 with a zero point of 0");

  // Each byte is multiplied apart, so that no sum leaves int32.
  const Value high = multiply(cast(x >> 8, DType::I8), 0);
  x.graph().require_le(ingot::product(weights.shape()),
                       kDeepestSumOfBytes * ingot::product(part(high.shape(), 1)),
                       "a sum of int16 may have at most 65,536 terms");
  return map({high, multiply(cast(x, DType::U8), 0)},
             [](const Exprs& e) { return cast(e[0], DType::I64) * 256 + cast(e[1], DType::I64); });
}

std::vector<Multiplier> multipliers_of(float scale, const std::vector<float>& weights_scales,
                                       float to) {
  return transformed(weights_scales, [&](float each) {
    return Multiplier::of(static_cast<double>(scale) * each / to);
  });
}

Value apply_layer(Op& op, const Layer& layer, const Product& product) {
  const Value x = op.input(layer.input);
  const bool has_bias = op.has_input(layer.bias);
  if (!op.is_quantized(layer.input)) {
    if (!is_float(x.dtype()))
      fail("the input must be floats or quantised, but is plain {}", x.type());
    const Value sums = product(widen(x), op.real_input(layer.weights));
    return cast(
        activate(has_bias ? with_bias(sums, op.real_input(layer.bias)) : sums, layer.activation),
        x.dtype());
  }

  const Grid from = op.grid(layer.input);
  const Grid to = op.output_grid().within(layer.activation);
  const std::vector<float> scales = op.scales(layer.weights, layer.channel_axis);
  Value sums = integer_product(x, from.zero_point, op.input(layer.weights),
                               op.zero_point(layer.weights, layer.channel_axis), product);
  if ((has_bias ? op.input(layer.bias).dtype() : element_type(layer.bias_type)) == DType::I32)
    sums = cast(sums, DType::I32);
  if (has_bias) sums = with_bias(sums, op.input(layer.bias));
  if (layer.rounds_once && scales.size() == 1 && size_of(to.dtype) <= 2)
    return requantize_once(sums, static_cast<double>(from.scale) * scales[0] / to.scale, to);
  return requantize(sums, multipliers_of(from.scale, scales, to.scale), to);
}

}  // namespace ingot::tflite
