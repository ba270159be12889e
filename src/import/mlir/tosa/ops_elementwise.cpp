// Operators on each element, whose operands broadcast.
#include "import/mlir/elements.hpp"
#include "import/mlir/standard/scalars.hpp"
#include "import/mlir/tosa/common.hpp"

namespace ingot::mlir::tosa {
namespace {

template <ScalarOp kOp>
Item unary_op(Op& op) {
  return compute(kOp, operands(op, 1)[0]);
}

template <ScalarOp kOp, bool kSwaps = false>
Item binary_op(Op& op) {
  const Values x = operands(op, 2);
  return compute(kOp, x[kSwaps], x[!kSwaps]);
}

template <ScalarOp kOp>
Item extreme_op(Op& op) {
  const bool ignores = ignores_nan(op, op.real(0));
  return map(operands(op, 2), [&](const Exprs& e) { return extreme(kOp, e[0], e[1], ignores); });
}

Item clamp_op(Op& op) {
  const Value x = operands(op, 1)[0];
  const Scalar low = parse_scalar(op.attribute("min_val").text, x.dtype());
  const Scalar high = parse_scalar(op.attribute("max_val").text, x.dtype());
  if (!(low.to_double() <= high.to_double())) fail("min_val must be at most max_val");
  const bool ignores = ignores_nan(op, x);
  return map(x, [&](Expr e) {
    return minimum(extreme(ScalarOp::Max, e, e.literal(low), ignores), e.literal(high));
  });
}

template <bool kOfRoot>
Item reciprocal_op(Op& op) {
  const Value x = operands(op, 1)[0];
  if (!is_float(x.dtype())) fail("its operand must hold floats");
  return cast(1 / (kOfRoot ? sqrt(widen(x)) : widen(x)), x.dtype());
}

Item arithmetic_shift_op(Op& op) {
  const bool rounds = flag(op, "round");
  return map(operands(op, 2), [&](const Exprs& e) {
    const Expr shifted = e[0] >> e[1];
    return rounds ? shifted + where(greater(e[1], 0), (e[0] >> (e[1] - 1)) & 1, 0) : shifted;
  });
}

Item logical_shift_op(Op& op) {
  const Values x = operands(op, 2);
  return wrapped(as_unsigned(x[0]) >> as_unsigned(x[1]), x[0].dtype());
}

Item multiply_op(Op& op) {
  const Values x = operands(op, 3);
  const DType type = op.result_type().element;
  const Value shift = single(op, 2);
  const std::optional<Tensor> known = op.graph().statics().tensor(shift);
  const bool is_shifted = !known || get_element(*known, 0).to_double() != 0;
  if (known && is_shifted && x[0].dtype() != DType::I32) fail("only a product of i32 has a shift");
  if (!is_shifted || x[0].dtype() != DType::I32) return cast(x[0], type) * cast(x[1], type);
  return map({x[0], x[1], shift}, [&](const Exprs& e) {
    const Expr by = cast(e[2], DType::I64);
    const Expr product = cast(e[0], DType::I64) * cast(e[1], DType::I64);
    return cast(where(greater(by, 0), ((product >> (by - 1)) + 1) >> 1, product), type);
  });
}

Item negate_op(Op& op) {
  const Value x = operands(op, 3)[0];
  const Values all{x, zero_point(op, 1, x.dtype()), zero_point(op, 2, x.dtype())};
  if (is_float(x.dtype())) return -x;
  const DType wide = size_of(x.dtype()) < 4 ? DType::I32 : DType::I64;
  return map(all, [&](const Exprs& e) {
    return saturated(cast(e[1], wide) - cast(e[0], wide) + cast(e[2], wide), x.dtype());
  });
}

Item select_op(Op& op) {
  const Values x = operands(op, 3);
  return where(x[0], x[1], x[2]);
}

Item cast_op(Op& op) {
  const Value x = flag(op, "input_unsigned") ? as_unsigned(operands(op, 1)[0]) : operands(op, 1)[0];
  const DType type = op.result_type().element;
  return convert(is_float(x.dtype()) && is_integer(type) ? round(widen(x)) : x, type);
}

Item leading_zeros_op(Op& op) {
  return result_of(op, "stablehlo.count_leading_zeros", {operands(op, 1)[0]});
}

}  // namespace

Family elementwise_operators() {
  using enum ScalarOp;
  return {
      {"tosa.abs", unary_op<Abs>},
      {"tosa.add", binary_op<Add>},
      {"tosa.arithmetic_right_shift", arithmetic_shift_op},
      {"tosa.bitwise_and", binary_op<And>},
      {"tosa.bitwise_not", unary_op<Not>},
      {"tosa.bitwise_or", binary_op<Or>},
      {"tosa.bitwise_xor", binary_op<Xor>},
      {"tosa.cast", cast_op},
      {"tosa.ceil", unary_op<Ceil>},
      {"tosa.clamp", clamp_op},
      {"tosa.clz", leading_zeros_op},
      {"tosa.cos", unary_op<Cos>},
      {"tosa.equal", binary_op<Equal>},
      {"tosa.erf", unary_op<Erf>},
      {"tosa.exp", unary_op<Exp>},
      {"tosa.floor", unary_op<Floor>},
      {"tosa.greater", binary_op<Less, true>},
      {"tosa.greater_equal", binary_op<LessEqual, true>},
      {"tosa.intdiv", binary_op<Div>},
      {"tosa.log", unary_op<Log>},
      {"tosa.logical_and", binary_op<And>},
      {"tosa.logical_left_shift", binary_op<ShiftLeft>},
      {"tosa.logical_not", unary_op<Not>},
      {"tosa.logical_or", binary_op<Or>},
      {"tosa.logical_right_shift", logical_shift_op},
      {"tosa.logical_xor", binary_op<Xor>},
      {"tosa.maximum", extreme_op<Max>},
      {"tosa.minimum", extreme_op<Min>},
      {"tosa.mul", multiply_op},
      {"tosa.negate", negate_op},
      {"tosa.pow", binary_op<Pow>},
      {"tosa.reciprocal", reciprocal_op<false>},
      {"tosa.rsqrt", reciprocal_op<true>},
      {"tosa.select", select_op},
      {"tosa.sigmoid", unary_op<Logistic>},
      {"tosa.sin", unary_op<Sin>},
      {"tosa.sub", binary_op<Sub>},
      {"tosa.tanh", unary_op<Tanh>},
  };
}

}  // namespace ingot::mlir::tosa
