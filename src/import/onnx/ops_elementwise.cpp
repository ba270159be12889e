// Arithmetic, comparisons, logic and casts.
#include <cfloat>
#include <cmath>

#include "base/narrow_float.hpp"
#include "import/onnx/operators.hpp"
#include "ops/quantized/quantization.hpp"

namespace ingot::onnx {
namespace {

/// Before opset 7, the second operand could be lined up with the first at any axis.
std::pair<Value, Value> operand_pair(Op& op) {
  const Value a = op.input(0);
  const Value b = op.input(1);
  if (op.opset() >= 7) return {a, b};
  op.ignore({"broadcast", "axis"});
  if (!op.flag("broadcast") || !op.has("axis")) return {a, b};
  return {a, broadcast_to(with_trailing_axes(b, a.rank() - op.axis(a.rank())), a.shape())};
}

template <ScalarOp kOp>
Value unary(Op& op) {
  return compute(kOp, op.input(0));
}

template <ScalarOp kOp>
Value binary(Op& op) {
  const auto [a, b] = operand_pair(op);
  return compute(kOp, a, b);
}

template <ScalarOp kOp>
Value swapped(Op& op) {
  const auto [a, b] = operand_pair(op);
  return compute(kOp, b, a);
}

template <ScalarOp kOp>
Value variadic(Op& op) {
  const Values inputs = op.inputs();
  Value result = inputs[0];
  for (const Value x : part(inputs, 1)) result = compute(kOp, result, x);
  return result;
}

Value mean_op(Op& op) {
  op.float_input(0);
  return variadic<ScalarOp::Add>(op) / op.inputs().size();
}

/// By repeated squaring, which is exact where float64 is not. An exponent outside 0 to 63 gives 0,
/// 1, -1 or an overflow.
Expr integer_power(Expr base, Expr exponent) {
  Expr power = operand_like(base, 1);
  Expr square = base;
  for (int bit = 1; bit < 64; bit *= 2) {
    power = where(equal(exponent & bit, 0), power, power * square);
    square = square * square;
  }
  return where(equal(exponent & ~63, 0), power,
               cast(pow(widened(base), widened(exponent)), base.dtype()));
}

Value pow_op(Op& op) {
  const auto [base, exponent] = operand_pair(op);
  return map({base, exponent}, [](const Exprs& x) {
    if (is_integer(x[0].dtype()) && is_integer(x[1].dtype())) return integer_power(x[0], x[1]);
    if (x[0].dtype() == x[1].dtype()) return pow(x[0], x[1]);
    const DType type = x[1].dtype() == DType::F64 ? DType::F64 : working_type(x[0].dtype());
    return cast(pow(cast(x[0], type), cast(x[1], type)), x[0].dtype());
  });
}

/// Keeps the remainder of a size symbolic, which the test of signs in the general formula wouldn't.
Value remainder_of_sizes(Op& op, Value a, Value b) {
  if (!is_signed_integer(a.dtype()) || a.dtype() != b.dtype()) return {};
  const Values both = broadcast_together({a, b});
  const auto dividends = op.statics().integers(both[0]);
  const auto divisors = op.statics().integers(both[1]);
  if (!dividends || !divisors || std::ranges::all_of(*dividends, &Sym::is_constant)) return {};
  Shape remainders;
  for (const Sym& divisor : *divisors) {
    if (!provably_le(1, divisor)) return {};
    remainders.push_back((*dividends)[remainders.size()] % divisor);
  }
  return cast(reshape(shape_value(op.graph(), remainders), both[0].shape()), a.dtype());
}

Value mod_op(Op& op) {
  const Values operands{op.input(0), op.input(1)};
  if (op.flag("fmod")) return operands[0] % operands[1];
  if (const Value sizes = remainder_of_sizes(op, operands[0], operands[1])) return sizes;
  // The result has the divisor's sign.
  return map(operands, [](const Exprs& x) {
    Expr rest = x[0] % x[1];
    if (is_float(rest.dtype()))
      rest = where(equal(rest, 0), where(less(x[1], 0), -abs(rest), abs(rest)), rest);
    return where(not_equal(rest, 0) & (less(rest, 0) ^ less(x[1], 0)), rest + x[1], rest);
  });
}

Value sign_op(Op& op) {
  return map(op.input(0), [](Expr x) { return where(greater(x, 0), 1, where(less(x, 0), -1, x)); });
}

Value erf_op(Op& op) {
  return map(op.input(0), [](Expr x) {
    return is_float(x.dtype()) ? erf(x) : cast(erf(widened(x)), x.dtype());
  });
}

Value is_inf_op(Op& op) {
  const bool positive = op.flag("detect_positive", true);
  const bool negative = op.flag("detect_negative", true);
  return map(op.float_input(0), [&](Expr x) {
    const Expr wide = widened(x);
    return (equal(wide, HUGE_VAL) & positive) | (equal(wide, -HUGE_VAL) & negative);
  });
}

Value bit_shift_op(Op& op) {
  if (!op.has("direction")) fail("the attribute 'direction' is missing");
  const bool left = op.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return left ? op.input(0) << op.input(1) : op.input(0) >> op.input(1);
}

Value clip_op(Op& op) {
  Values operands{op.input(0)};
  std::vector<ScalarOp> limits;
  const auto add_limit = [&](std::string_view name, int position, ScalarOp limit) {
    Value bound;
    if (op.opset() >= 11) {
      bound = op.optional_scalar(position);
    } else if (op.opset() >= 6 || op.has(name)) {
      bound = operand_like(operands[0], op.real(name, limit == ScalarOp::Max ? -FLT_MAX : FLT_MAX));
    }
    if (!bound) return;
    operands.push_back(bound);
    limits.push_back(limit);
  };
  // In this order, the upper bound wins where the two cross.
  add_limit("min", 1, ScalarOp::Max);
  add_limit("max", 2, ScalarOp::Min);
  return map(operands, [&](const Exprs& x) {
    Expr result = x[0];
    for (size_t i = 0; i < limits.size(); ++i) result = compute(limits[i], result, x[i + 1]);
    return result;
  });
}

/// Rounds to a power of two by the bits of a float64, in which no scale is subnormal.
Expr to_scale(Expr x, DType type, std::string_view round_mode, bool saturate) {
  constexpr uint64_t kMantissa = (uint64_t{1} << 52) - 1;
  const uint64_t carry = round_mode == "up"     ? kMantissa
                         : round_mode == "down" ? 0
                                                : kMantissa / 2 + 1;
  const Expr wide = cast(x, DType::F64);
  const Expr inside = clamp_to_range(wide, type);
  const Expr power = bitcast((bitcast(inside, DType::U64) + carry) & ~kMantissa, DType::F64);
  return cast(where(saturate ? is_nan(wide) : not_equal(inside, wide), NAN, power), type);
}

Value cast_to(Op& op, DType type) {
  const bool saturate = op.flag("saturate", true);
  const std::string_view round_mode = op.choice("round_mode", {"up", "down", "nearest"});
  op.declare_output(0, type);
  // It converts nothing, so it rounds nothing.
  if (op.declared_type(0) == type) return op.held_input(0);
  return map(op.held_input(0), [&](Expr x) {
    // The specification leaves a float that is out of range open; for these types it wraps.
    if (is_float(x.dtype()) && is_integer(type) && bit_width(type) < 8) x = cast(x, DType::I32);
    if (!is_float(type) || bit_width(type) != 8) return cast(x, type);
    if (narrow_float(type).is_scale()) return to_scale(x, type, round_mode, saturate);
    if (!saturate) return cast(x, type);
    const Expr wide = widened(x);
    const Expr inside = clamp_to_range(wide, type);
    const bool spares_infinity = op.opset() < 24 && !narrow_float(type).has_negative_zero();
    return cast(spares_infinity ? where(equal(abs(wide), HUGE_VAL), wide, inside) : inside, type);
  });
}

Value cast_op(Op& op) {
  return cast_to(op, op.opset() < 6 ? element_type(op.text("to")) : op.dtype("to"));
}

Item identity_op(Op& op) {
  if (op.takes_numbers(0)) return op.input(0);
  if (op.input_count() == 0 || op.node().inputs[0].empty()) fail("input 0 is missing");
  return op.item(0);
}

Value bit_cast_op(Op& op) {
  const Value x = op.input(0);
  const DType type = op.dtype("to");
  if (to_abi(type).bits != to_abi(x.dtype()).bits)
    fail("{} and {} differ in size", x.dtype(), type);
  if (type == DType::Bool) return x.dtype() == type ? x : cast(bitcast(x, DType::U8), type);
  return bitcast(x.dtype() == DType::Bool ? cast(x, DType::U8) : x, type);
}

}  // namespace

Family elementwise_operators() {
  using enum ScalarOp;
  constexpr std::string_view kCopiesNothing =
      "ONNX Runtime's copies between devices, which are the same as `Identity` here.";
  return {
      {"Abs", unary<Abs>},
      {"Acos", unary<Acos>},
      {"Acosh", unary<Acosh>},
      {"Add", binary<Add>},
      {"And", binary<And>},
      {"Asin", unary<Asin>},
      {"Asinh", unary<Asinh>},
      {"Atan", unary<Atan>},
      {"Atanh", unary<Atanh>},
      {"BitCast", bit_cast_op},
      {"BitShift", bit_shift_op},
      {"BitwiseAnd", binary<And>},
      {"BitwiseNot", unary<Not>},
      {"BitwiseOr", binary<Or>},
      {"BitwiseXor", binary<Xor>},
      {"Cast", cast_op},
      {"CastLike", [](Op& op) { return cast_to(op, op.declared_type(1)); }},
      {"Ceil", unary<Ceil>},
      {"Clip", clip_op},
      {"Cos", unary<Cos>},
      {"Cosh", unary<Cosh>},
      {"Div", binary<Div>},
      {"Equal", binary<Equal>},
      {"Erf", erf_op},
      {"Exp", unary<Exp>},
      {"Expm1", unary<Expm1>},
      {"Floor", unary<Floor>},
      {"Greater", swapped<Less>},
      {"GreaterOrEqual", swapped<LessEqual>},
      {"Identity", identity_op},
      {"IsInf", is_inf_op},
      {"IsNaN", [](Op& op) { return is_nan(op.input(0)); }},
      {"Less", binary<Less>},
      {"LessOrEqual", binary<LessEqual>},
      {"Log", unary<Log>},
      {"Log1p", unary<Log1p>},
      {"Max", variadic<Max>},
      {"Mean", mean_op},
      {"MemcpyFromHost", [](Op& op) { return op.input(0); }, kCopiesNothing},
      {"MemcpyToHost", [](Op& op) { return op.input(0); }, kCopiesNothing},
      {"Min", variadic<Min>},
      {"Mod", mod_op},
      {"Mul", binary<Mul>},
      {"Neg", unary<Neg>},
      {"Not", unary<Not>},
      {"Or", binary<Or>},
      {"Pow", pow_op},
      {"Reciprocal", [](Op& op) { return 1 / op.float_input(0); }},
      {"Round", unary<Round>},
      {"Sign", sign_op},
      {"Sin", unary<Sin>},
      {"Sinh", unary<Sinh>},
      {"Sqrt", unary<Sqrt>},
      {"Sub", binary<Sub>},
      {"Sum", variadic<Add>},
      {"Tan", unary<Tan>},
      {"Tanh", unary<Tanh>},
      {"Where", [](Op& op) { return where(op.input(0), op.input(1), op.input(2)); }},
      {"Xor", binary<Xor>},
  };
}

}  // namespace ingot::onnx
