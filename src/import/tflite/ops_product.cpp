// Products of matrices.
#include "import/tflite/operators.hpp"
#include "import/tflite/products.hpp"

namespace ingot::tflite {
namespace {

Value fully_connected_op(Op& op) {
  if (op.option<int8_t>(1) != 0) fail("shuffled weights are not supported");
  const Sym depth = op.input(1, 2).dim(1);
  op.graph().require_le(1, depth, "the weights must not be empty");
  const Shape shape = op.input(0).shape();
  const Shape rows = op.option<bool>(2) && !shape.empty() ? part(shape, 0, shape.size() - 1)
                                                          : Shape{product(shape) / depth};
  // TFLite Micro has no kernel for uint8, so that type follows LiteRT's.
  const Layer layer{.activation = op.activation(0),
                    .bias_type = op.option<int8_t>(4),
                    .rounds_once = op.input(0).dtype() == DType::U8};
  return apply_layer(op, layer, [&](Value x, Value weights) {
    return matmul(reshape(x, joined(rows, Shape{depth})), transpose(weights, {1, 0}));
  });
}

Value batch_matmul_op(Op& op) {
  if (op.input(0).rank() < 2 || op.input(1).rank() < 2)
    fail("the inputs must have at least 2 axes");
  const auto oriented = [&](Value x, int field) {
    return op.option<bool>(field) ? move_axis(x, -1, -2) : x;
  };
  const Product multiply = [&](Value a, Value b) { return matmul(oriented(a, 0), oriented(b, 1)); };
  if (!op.is_quantized() || op.input(1).dtype() != DType::I16)
    return apply_layer(op, {.channel_axis = op.input(1).rank() - (op.option<bool>(1) ? 2 : 1)},
                       multiply);

  const auto steps = [&](int i) {
    return map(op.input(i), [&](Expr x) { return cast(op.grid(i).steps(x), DType::I64); });
  };
  return requantize(multiply(steps(0), steps(1)),
                    multipliers_of(op.grid(0).scale, {op.grid(1).scale}, op.output_grid().scale),
                    op.output_grid());
}

}  // namespace

Family product_operators() {
  return {
      {"BATCH_MATMUL", batch_matmul_op, Quantized::Computed},
      {"FULLY_CONNECTED", fully_connected_op, Quantized::Computed},
  };
}

}  // namespace ingot::tflite
