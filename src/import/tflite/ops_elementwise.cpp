// Arithmetic, comparisons and conversions, element by element.
#include <cmath>

#include "graph/control.hpp"
#include "import/tflite/flexbuffer.hpp"
#include "import/tflite/operators.hpp"
#include "ops/quantized/quantization.hpp"

namespace ingot::tflite {
namespace {

template <ScalarOp kOp>
Value unary_op(Op& op) {
  return compute(kOp, op.input(0));
}

template <ScalarOp kOp>
Value binary_op(Op& op) {
  return compute(kOp, op.input(0), op.input(1));
}

/// Applies `combine` to both inputs, on a grid whose step is twice the coarser one's over
/// 2^headroom.
Value on_common_grid(Op& op, int headroom,
                     const std::function<Expr(Expr, Expr, double step)>& combine) {
  const std::array grids{op.grid(0), op.grid(1)};
  const double common = 2 * std::max(grids[0].scale, grids[1].scale);
  return map({op.input(0), op.input(1)}, [&](const Exprs& e) {
    const auto moved = [&](int i) {
      return rescale(grids[i].steps(e[i]), Multiplier::of(grids[i].scale / common), headroom);
    };
    const Expr first = moved(0);
    return combine(first, moved(1), std::ldexp(common, -headroom));
  });
}

template <ScalarOp kOp>
Value additive_op(Op& op) {
  if (!op.is_quantized()) return activate(binary_op<kOp>(op), op.activation(0));
  const Grid to = op.output_grid().within(op.activation(0));
  Multiplier multiplier{};
  const Value sums =
      on_common_grid(op, to.dtype == DType::I16 ? 15 : 20, [&](Expr a, Expr b, double step) {
        multiplier = Multiplier::of(step / to.scale);
        return compute(kOp, a, b);
      });
  return requantize(sums, {multiplier}, to);
}

Value mul_op(Op& op) {
  if (op.declared_input(0).is_complex()) {
    if (op.activation(0) != Activation::None) fail("complex numbers can't have an activation");
    const auto [a, b] = op.complex_input(0);
    const auto [c, d] = op.complex_input(1);
    return complex_of(a * c - b * d, a * d + b * c);
  }
  if (!op.is_quantized()) return activate(op.input(0) * op.input(1), op.activation(0));
  const Grid to = op.output_grid().within(op.activation(0));
  const Value products = map({op.input(0), op.input(1)}, [&](const Exprs& e) {
    const Expr first = op.grid(0).steps(e[0]);
    return first * op.grid(1).steps(e[1]);
  });
  return requantize(
      products,
      {Multiplier::of(static_cast<double>(op.grid(0).scale) * op.grid(1).scale / to.scale)}, to);
}

/// The quantised kernel multiplies by a reciprocal. A divisor of 0 saturates.
Value div_op(Op& op) {
  if (!op.is_quantized()) return activate(op.input(0) / op.input(1), op.activation(0));
  const std::array grids{op.grid(0), op.grid(1)};
  const Grid to = op.output_grid().within(op.activation(0));
  const Multiplier multiplier = Multiplier::of(grids[0].scale / (grids[1].scale * to.scale));
  return map({op.input(0), op.input(1)}, [&](const Exprs& e) {
    const Expr given = grids[0].steps(e[0]);
    const Expr divisor = grids[1].steps(e[1]);
    const Expr dividend = where(less(divisor, 0), -given, given);
    const Expr zeros = leading_zeros(abs(divisor));
    const Expr headroom = leading_zeros(dividend ^ dividend >> 31) - 1;
    const Expr quotient = multiply_q0(dividend << headroom,
                                      reciprocal_of_one_plus(abs(divisor) << zeros & INT32_MAX));
    const Expr shift = 31 - zeros + headroom - multiplier.shift;
    const Expr steps =
        rounding_shift(multiply_q0(quotient, multiplier.fraction), minimum(maximum(shift, 0), 31));
    const Expr overflows = equal(divisor, 0) | less(shift, 0);
    return to.store(where(overflows, minimum(maximum(dividend, -1), 1) << 20,
                          where(greater(shift, 31), 0, steps)));
  });
}

/// The quantised kernel truncates.
Value sqrt_op(Op& op) {
  if (!op.is_quantized()) return sqrt(op.input(0));
  const Grid from = op.grid(0);
  const Grid to = op.output_grid();
  return map(op.input(0), [&](Expr x) {
    const Expr root = sqrt(cast(from.steps(x), DType::F32) * from.scale);
    return to.store(cast(minimum(root / to.scale, 1 << 20), DType::I32));
  });
}

Value squared_difference_op(Op& op) {
  if (!op.is_quantized()) return map(op.input(0) - op.input(1), [](Expr x) { return x * x; });
  const Grid to = op.output_grid();
  return on_common_grid(op, to.dtype == DType::I16 ? 0 : 7, [&](Expr a, Expr b, double step) {
    const Expr difference = a - b;
    return to.store(rescale(difference * difference, Multiplier::of(step * step / to.scale)));
  });
}

template <ScalarOp kOp, bool kSwaps = false>
Value comparison_op(Op& op) {
  const auto comparable = [&](int i) {
    if (!op.is_quantized()) return op.input(i);
    const Grid grid = op.grid(i);
    return map(op.input(i),
               [&](Expr x) { return rescale(grid.steps(x), Multiplier::of(grid.scale), 8); });
  };
  const Value first = comparable(kSwaps);
  return compute(kOp, first, comparable(!kSwaps));
}

Value abs_op(Op& op) {
  if (!op.is_quantized()) return abs(op.input(0));
  const Grid from = op.grid(0);
  const Grid to = op.output_grid();
  return map(op.input(0), [&](Expr x) {
    return to.store(rescale(abs(from.steps(x)), Multiplier::between(from.scale, to.scale)));
  });
}

Value rsqrt_op(Op& op) {
  if (!op.is_quantized()) return 1 / sqrt(op.input(0));
  constexpr int kFractionBits = 20;
  const Grid from = op.grid(0);
  const Grid to = op.output_grid();
  const Multiplier multiplier =
      Multiplier::of(std::ldexp(1.0 / (std::sqrt(double{from.scale}) * to.scale), -kFractionBits));
  const auto formula = [&](Expr x) {
    const Expr steps = from.steps(x);
    const auto [fraction, shift] = inverse_square_root(steps);
    return where(less_equal(steps, 0), to.high,
                 to.store(rescale(rescale(operand_like(steps, 1), fraction, shift + kFractionBits),
                                  multiplier)));
  };
  return size_of(from.dtype) == 1 ? tabulate(op.input(0), formula) : map(op.input(0), formula);
}

/// The remainder with the divisor's sign.
Expr floored_remainder(Expr a, Expr b) {
  const Expr rest = a % b;
  return where(not_equal(rest, 0) & (less(rest, 0) ^ less(b, 0)), rest + b, rest);
}

Value floor_div_op(Op& op) {
  return map({op.input(0), op.input(1)}, [](const Exprs& e) {
    return is_float(e[0].dtype()) ? floor(e[0] / e[1])
                                  : (e[0] - floored_remainder(e[0], e[1])) / e[1];
  });
}

Value add_n_op(Op& op) {
  Value total = op.input(0);
  for (const Value& x : part(op.inputs(), 1)) total = total + x;
  return total;
}

/// A vector of conditions picks whole rows.
Value select_op(Op& op) {
  Value condition = op.input(0);
  if (condition.rank() == 1 && op.input(1).rank() > 1)
    condition = unsqueeze(condition, sequence(1, op.input(1).rank()));
  return where(condition, op.input(1), op.input(2));
}

Value quantize_op(Op& op) {
  const Value x = op.input(0);
  const Grid to = op.output_grid();
  if (is_float(x.dtype())) return map(widen(x), [&](Expr e) { return to.quantize(e); });
  const Grid from = op.grid(0);
  return map(x, [&](Expr e) {
    return to.store(rescale(from.steps(e), Multiplier::between(from.scale, to.scale)));
  });
}

Value dequantize_op(Op& op) {
  const Value x = op.input(0);
  if (x.dtype() == DType::I32)
    return cast(cast(x - op.grid(0).zero_point, DType::F64) * op.grid(0).scale, DType::F32);
  if (!is_float(x.dtype()) && !op.is_quantized()) fail("its input has no scale");
  return folded(op.dequantized_input(0));
}

/// Rounds to a grid that is moved so that it holds 0.
Value fake_quant_op(Op& op) {
  const auto least = op.option<float>(0);
  const auto most = op.option<float>(1);
  const auto bits = op.option<int32_t>(2);
  if (op.option<bool>(3)) fail("a narrow range is not supported");
  if (!(least < most) || bits < 1 || bits > 16)
    fail("it can't round to {} bits from {} to {}", bits, least, most);
  const auto steps = static_cast<float>((1 << bits) - 1);
  const float scale = (most - least) / steps;
  const float zero_point = std::round(std::clamp(-least / scale, 0.0F, steps));
  const float first = -zero_point * scale;
  return map(op.float_input(0), [&](Expr x) {
    const Expr clamped = minimum(maximum(x, first), (steps - zero_point) * scale);
    return floor((clamped - first) * (1 / scale) + std::nextafter(0.5F, 0.0F)) * scale + first;
  });
}

/// The error of a quantised tensor, which the options may limit to some of its steps.
Value numeric_verify_op(Op& op) {
  const FlexMap options(op.entry().options.custom);
  const Value errors = op.dequantized_input(0) - op.float_input(1);
  const double tolerance = options.number("tolerance", 0);
  if (options.number("log_if_failed", 0) != 0 && tolerance >= 0.1) {
    const Value is_off = greater(abs(errors), tolerance * op.grid(0).scale);
    require_true(~reduce(is_off, ScalarOp::Or, sequence(0, errors.rank())),
                 "a quantised element is further from its reference than the tolerance allows");
  }
  return errors;
}

/// A complex number's real part stands for it.
Value cast_op(Op& op) {
  const DType type = op.declared_output().dtype();
  const bool has_parts = op.declared_input(0).is_complex();
  const Value real = cast(has_parts ? op.complex_input(0)[0] : op.input(0), type);
  if (!op.declared_output().is_complex()) return real;
  return complex_of(real, has_parts ? cast(op.complex_input(0)[1], type)
                                    : full(op.graph(), real.shape(), {type, 0}));
}

}  // namespace

Family elementwise_operators() {
  using enum ScalarOp;
  constexpr Quantized kComputed = Quantized::Computed;
  return {
      {"ABS", abs_op, kComputed},
      {"ADD", additive_op<Add>, kComputed},
      {"ADD_N", add_n_op},
      {"ATAN2", binary_op<Atan2>},
      {"BITCAST", [](Op& op) { return reinterpret(op.input(0), op.declared_output().dtype()); },
       kComputed},
      {"BITWISE_XOR", binary_op<Xor>},
      {"CAST", cast_op, kComputed},
      {"CEIL", unary_op<Ceil>},
      {"COS", unary_op<Cos>},
      {"DEQUANTIZE", dequantize_op, kComputed},
      {"DIV", div_op, kComputed},
      {"EQUAL", comparison_op<Equal>, kComputed},
      {"FAKE_QUANT", fake_quant_op},
      {"FLOOR", unary_op<Floor>},
      {"FLOOR_DIV", floor_div_op},
      {"FLOOR_MOD",
       [](Op& op) {
         return map({op.input(0), op.input(1)},
                    [](const Exprs& e) { return floored_remainder(e[0], e[1]); });
       }},
      {"GREATER", comparison_op<Less, true>, kComputed},
      {"GREATER_EQUAL", comparison_op<LessEqual, true>, kComputed},
      {"LESS", comparison_op<Less>, kComputed},
      {"LESS_EQUAL", comparison_op<LessEqual>, kComputed},
      {"LOGICAL_AND", binary_op<And>},
      {"LOGICAL_NOT", unary_op<Not>},
      {"LOGICAL_OR", binary_op<Or>},
      {"MAXIMUM", binary_op<Max>, Quantized::Moved},
      {"MINIMUM", binary_op<Min>, Quantized::Moved},
      {"MUL", mul_op, kComputed},
      {"NEG", unary_op<Neg>},
      {"NOT_EQUAL", comparison_op<NotEqual>, kComputed},
      {"POW", binary_op<Pow>},
      {"QUANTIZE", quantize_op, kComputed},
      {"RIGHT_SHIFT", binary_op<ShiftRight>},
      {"ROUND", unary_op<Round>},
      {"RSQRT", rsqrt_op, kComputed},
      {"SELECT", select_op, Quantized::Moved},
      {"SELECT_V2", [](Op& op) { return where(op.input(0), op.input(1), op.input(2)); },
       Quantized::Moved},
      {"SIGN",
       [](Op& op) {
         return map(op.input(0), [](Expr x) {
           return cast(greater(x, 0), x.dtype()) - cast(less(x, 0), x.dtype());
         });
       }},
      {"SIN", unary_op<Sin>},
      {"SQRT", sqrt_op, kComputed},
      {"SQUARE", [](Op& op) { return op.input(0) * op.input(0); }},
      {"SQUARED_DIFFERENCE", squared_difference_op, kComputed},
      {"SUB", additive_op<Sub>, kComputed},
      {"custom NumericVerify", numeric_verify_op, kComputed},
  };
}

}  // namespace ingot::tflite
