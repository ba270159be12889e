// Softmax and the other normalisations along the last axis.
#include <cmath>

#include "import/tflite/operators.hpp"

namespace ingot::tflite {
namespace {

Value below_maximum(Value x, DType type) {
  return map({reduce(x, ScalarOp::Max, {-1}, true), x}, [&](const Exprs& e) {
    return cast(cast(e[0], DType::I32) - cast(e[1], DType::I32), type);
  });
}

constexpr int kDifferenceBits = 5;
constexpr int kSumBits = 12;

/// What softmax and its logarithm share, for bytes.
struct Exponentials {
  Exponentials(Value x, double scale) : distances(below_maximum(x, DType::U8)) {
    int shift = 0;
    const double fraction =
        std::frexp(std::min<double>(std::ldexp(scale, 31 - kDifferenceBits), INT32_MAX), &shift);
    to_q5 = Multiplier::of(fraction);
    to_q5.shift += shift;
    radius = std::min(std::floor(std::ldexp(31, 31 - kDifferenceBits - to_q5.shift)), 255.0);
    weights = tabulate(distances, [&](Expr byte) {
      const Expr distance = cast(byte, DType::I32);
      return where(greater(distance, radius), 0,
                   exp_of_negative(rescale(-distance, to_q5), kDifferenceBits));
    });
    total = sum(map(weights, [](Expr e) { return rounding_shift(e, kSumBits); }), {-1}, true);
  }

  /// The steps below the row's maximum. An element counts if they are at most `radius`.
  Value distances;
  double radius;
  Multiplier to_q5{};
  Value weights;
  Value total;
};

Value softmax_of_bytes(Value x, double scale, const Grid& to) {
  const Exponentials row(x, scale);
  const Value headroom = map(row.total, leading_zeros);
  const Value reciprocal = map({row.total, headroom}, [](const Exprs& e) {
    return reciprocal_of_one_plus(e[0] << (e[1] & 31) & INT32_MAX);
  });
  return map({row.weights, reciprocal, headroom}, [&](const Exprs& e) {
    const Expr halves = multiply_q0(e[0], e[1]) >> (kSumBits + 30 - bit_width(to.dtype) - e[2]);
    return to.store((halves + 1) >> 1);
  });
}

Value softmax_of_int16(Value x, double scale) {
  constexpr float kSteps = UINT16_MAX;
  const Grid unit(DType::I16, 2 / kSteps, 0);
  const Multiplier to_table = Multiplier::of(scale / (10.0 / kSteps));
  const Value arguments = map(below_maximum(x, DType::I32), [&](Expr e) {
    return saturated_to_int16(rescale(-e, to_table) + INT16_MAX);
  });
  const Value weights = tabulate(arguments, {DType::I16, 10 / kSteps, INT16_MAX}, unit,
                                 [](float real) { return std::exp(real); });

  const Value total = sum(cast(weights, DType::I32), {-1}, true);
  const Value headroom = map(total, leading_zeros);
  const Value excess = map({total, headroom}, [&](const Exprs& e) {
    return saturated_to_int16(rounding_shift(e[0] << (e[1] - 1), 14) - (3 << 15));
  });
  const Value reciprocal = tabulate(excess, {DType::I16, 1 / kSteps, INT16_MIN}, unit,
                                    [](float real) { return 1 / (1 + real); });
  return map({weights, reciprocal, headroom}, [&](const Exprs& e) {
    return saturated_to_int16(
        maximum(((cast(e[0], DType::I32) * cast(e[1], DType::I32) >> (30 - e[2])) + 1) >> 1, 0));
  });
}

Value softmax_op(Op& op) {
  const Value x = op.input(0);
  const auto beta = op.option<float>(0);
  if (!op.is_quantized()) return softmax(beta == 1 ? x : x * beta, -1);

  const Grid to = op.output_grid();
  const bool is_wide = x.dtype() == DType::I16;
  const int bits = is_wide ? 15 : bit_width(to.dtype);
  if (std::abs(std::ldexp(to.scale, bits) - 1) > 1e-2 || to.zero_point != (is_wide ? 0 : to.low) ||
      bits > 16)
    fail("its output must have the scale 2^-{} and the zero point {}", bits, is_wide ? 0 : to.low);
  if (!(beta > 0)) fail("beta must be positive, but is {}", beta);
  const double scale = static_cast<double>(beta) * op.grid(0).scale;
  return is_wide ? softmax_of_int16(x, scale) : softmax_of_bytes(x, scale, to);
}

Value log_softmax_op(Op& op) {
  const Value x = op.input(0);
  if (!op.is_quantized()) return log_softmax(x, -1);
  const Grid to = op.output_grid();
  if (size_of(x.dtype()) != 1 || to.scale != 1.0F / 16 || to.zero_point != to.high)
    fail("its input must be bytes, and its output have the scale 2^-4 and end at 0");
  const Exponentials row(x, op.grid(0).scale);
  return map({row.distances, map(row.total, logarithm_of)}, [&](const Exprs& e) {
    constexpr int kPoint = 31 - kDifferenceBits;
    const Expr distance = cast(e[0], DType::I32);
    // All below -16 saturates, so this bound only keeps the next difference in range.
    const Expr difference = maximum(rescale(-distance, row.to_q5), -17 * (1 << kPoint));
    return where(greater(distance, row.radius), to.low,
                 to.store(rounding_shift(difference - e[1], kPoint - 4)));
  });
}

Value l2_normalization_op(Op& op) {
  const Value x = op.input(0);
  if (op.activation(0) != Activation::None) fail("a fused activation is not supported");
  if (!op.is_quantized()) return x / maximum(sqrt(sum(x * x, {-1}, true)), 1e-6);

  const Grid to = op.output_grid();
  if (size_of(x.dtype()) != 1 || to.scale != 1.0F / 128)
    fail("its input must be bytes, and its output have the scale 2^-7");
  const Value steps = map(x, [&](Expr e) { return op.grid(0).steps(e); });
  const Value squares = sum(steps * steps, {-1}, true);
  return map({steps, map(squares, [](Expr e) { return inverse_square_root(e).first; }),
              map(squares, [](Expr e) { return inverse_square_root(e).second; })},
             [&](const Exprs& e) { return to.store(rescale(e[0], e[1], e[2] + 7)); });
}

Value local_response_normalization_op(Op& op) {
  const Value x = op.input(0, 4);
  const auto radius = op.option<int32_t>(0);
  if (radius < 0) fail("the radius {} is negative", radius);
  const Value around = view(
      x * x, joined(x.shape(), Shape{2 * int64_t{radius} + 1}),
      [&](const Index& i) { return Index{i[0], i[1], i[2], i[3] + i[4] - radius}; },
      Scalar(x.dtype(), 0));
  return x *
         pow(op.option<float>(1) + op.option<float>(2) * sum(around, {-1}), -op.option<float>(3));
}

}  // namespace

Family softmax_operators() {
  return {
      {"L2_NORMALIZATION", l2_normalization_op, Quantized::Computed},
      {"LOCAL_RESPONSE_NORMALIZATION", local_response_normalization_op},
      {"LOG_SOFTMAX", log_softmax_op, Quantized::Computed},
      {"SOFTMAX", softmax_op, Quantized::Computed},
  };
}

}  // namespace ingot::tflite
