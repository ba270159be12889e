#include "import/tflite/fixed_point.hpp"

#include <cmath>
#include <numbers>

#include "base/check.hpp"

namespace ingot::tflite {
namespace {

constexpr int32_t kHalf = 1 << 30;

int32_t in_q(double real, int integer_bits) {
  return std::llround(std::ldexp(real, 31 - integer_bits));
}

Expr saturating_shift_left(Expr x, int count) {
  const int32_t limit = (int64_t{1} << (31 - count)) - 1;
  return where(greater(x, limit), INT32_MAX, where(less(x, -limit), INT32_MIN, x << count));
}

/// For x in Q0 from -1/4 up to 0, by Taylor's series around -1/8.
Expr exp_near_zero(Expr x) {
  const Expr d = x + in_q(1.0 / 8, 0);
  const Expr d2 = multiply_q0(d, d);
  const Expr higher_terms = rounding_shift(multiply_q0(d2, d2), 2) + multiply_q0(d2, d);
  const Expr series = d + rounding_shift(multiply_q0(higher_terms, in_q(1.0 / 3, 0)) + d2, 1);
  const int32_t centre = in_q(std::exp(-1.0 / 8), 0);
  return centre + multiply_q0(series, centre);
}

/// 2 / (1 + x) in Q2, by three of Newton's steps.
Expr two_over_one_plus(Expr x) {
  const Expr half_sum = (x >> 1) + kHalf;
  Expr y = in_q(48.0 / 17, 2) + multiply_q0(half_sum, in_q(-32.0 / 17, 2));
  for (int step = 0; step < 3; ++step)
    y = y + saturating_shift_left(multiply_q0(y, in_q(1, 2) - multiply_q0(half_sum, y)), 2);
  return y;
}

}  // namespace

Multiplier Multiplier::of(double real) {
  if (!(std::abs(real) < kHalf))
    fail("its scales give a factor of {}, which integers can't hold", real);
  int shift = 0;
  int64_t fraction = std::llround(std::ldexp(std::frexp(real, &shift), 31));
  if (fraction == int64_t{1} << 31) {
    fraction /= 2;
    ++shift;
  }
  return shift < -31 ? Multiplier{0, 0} : Multiplier{static_cast<int32_t>(fraction), shift};
}

Expr multiply_q0(Expr a, Expr b) {
  return cast((cast(a, DType::I64) * cast(b, DType::I64) + kHalf) >> 31, DType::I32);
}

Expr multiply_q0(Expr a, int32_t b) {
  // 2 * b may wrap, by 2^32, which adding or taking away `a` makes up for.
  const Expr high = mul_high(a, static_cast<int32_t>(2 * static_cast<uint32_t>(b)));
  return b >= kHalf ? high + a : b < -kHalf ? high - a : high;
}

Expr rounding_shift(Expr x, Expr count) {
  const Expr mask = (1 << count) - 1;
  return (x >> count) + cast(greater(x & mask, (mask >> 1) - (x >> 31)), DType::I32);
}

Expr rounding_shift(Expr x, int count) {
  if (count == 0) return x;
  const Expr lowered = x + (x >> 31);
  return (lowered >> count) + (lowered >> (count - 1) & 1);
}

Expr rescale(Expr x, Multiplier multiplier, int headroom) {
  const int left = headroom + std::max(multiplier.shift, 0);
  const Expr scaled = multiplier.fraction == kHalf && left > 0
                          ? x << (left - 1)
                          : multiply_q0(left > 0 ? x << left : x, multiplier.fraction);
  return rounding_shift(scaled, std::max(-multiplier.shift, 0));
}

Expr rescale(Expr x, Expr fraction, Expr shift) {
  if (x.dtype() != DType::I64)
    return rounding_shift(multiply_q0(x << maximum(shift, 0), fraction), maximum(-shift, 0));
  const Expr reduced = minimum((cast(fraction, DType::I64) + (1 << 15)) >> 16, INT16_MAX);
  return cast(((x * reduced >> cast(14 - shift, DType::I64)) + 1) >> 1, DType::I32);
}

Expr leading_zeros(Expr x) {
  Expr bits = bitcast(x, DType::U32);
  Expr count = operand_like(x, 0);
  for (int step = 16; step > 0; step /= 2) {
    const Expr is_clear = equal(bits >> (32 - step), 0);
    count = where(is_clear, count + step, count);
    bits = where(is_clear, bits << step, bits);
  }
  return count;
}

Expr saturated_to_int16(Expr x) {
  return cast(minimum(maximum(x, INT16_MIN), INT16_MAX), DType::I16);
}

Expr exp_of_negative(Expr x, int integer_bits) {
  const int point = 31 - integer_bits;
  const int32_t quarter = 1 << (point - 2);
  const Expr within_quarter = (x & (quarter - 1)) - quarter;
  const Expr rest = within_quarter - x;
  Expr result = exp_near_zero(within_quarter << integer_bits);
  for (int power = -2; power < integer_bits; ++power) {
    result = where(equal(rest & (1 << (point + power)), 0), result,
                   multiply_q0(result, in_q(std::exp(-std::ldexp(1, power)), 0)));
  }
  return where(equal(x, 0), INT32_MAX, result);
}

Expr reciprocal_of_one_plus(Expr x) { return saturating_shift_left(two_over_one_plus(x), 1); }

Expr logistic_of(Expr x, int integer_bits) {
  const Expr upper = reciprocal_of_one_plus(exp_of_negative(-abs(x), integer_bits));
  return where(equal(x, 0), kHalf, where(greater(x, 0), upper, INT32_MAX - upper));
}

Expr tanh_of(Expr x, int integer_bits) {
  const Expr decay = exp_of_negative(-abs(x), integer_bits + 1);
  const Expr magnitude = saturating_shift_left(two_over_one_plus(decay) - in_q(1, 2), 2);
  return where(equal(x, 0), 0, where(less(x, 0), -magnitude, magnitude));
}

Expr logarithm_of(Expr x) {
  // Powers of the root of 2 are taken out, which leaves a fraction near `centre`.
  const double root = std::sqrt(std::numbers::sqrt2);
  const int32_t centre = in_q(1 / root, 0);
  const int32_t root_of_half = in_q(std::sqrt(0.5), 0);
  const Expr room = leading_zeros(x) - 1;
  const Expr more_room = leading_zeros(multiply_q0(x, root_of_half)) - 1;
  const Expr fraction = minimum(saturating_shift_left(multiply_q0(x << room, root_of_half), 1),
                                where(greater(more_room, room), INT32_MAX, x << more_room));
  const Expr power = maximum((11 - room) * in_q(1, 6) + in_q(0.25, 6),
                             (12 - more_room) * in_q(1, 6) - in_q(0.25, 6));

  // The rest is a rational function.
  const Expr middle = cast((cast(fraction, DType::I64) + centre + 1) >> 1, DType::I32);
  const Expr d = (fraction - centre) * 2;
  const Expr d2 = multiply_q0(d, d);
  const Expr numerator =
      multiply_q0(d, fraction) + multiply_q0(multiply_q0(d, d2), in_q(11 * root / 240, 0));
  const Expr excess =
      multiply_q0(middle, in_q(2 / root - root, 0) + d + multiply_q0(d2, in_q(root / 20, 0))) +
      multiply_q0(d, in_q(root / 4, 0));
  return saturating_shift_left(
      multiply_q0(power, in_q(std::numbers::ln2, 0)) +
          multiply_q0(rounding_shift(numerator, 6), reciprocal_of_one_plus(excess)),
      1);
}

std::pair<Expr, Expr> inverse_square_root(Expr x) {
  // Pairs of bits are shifted until it lies from 2^27 up to 2^29.
  const Expr is_large = greater_equal(x, 1 << 29);
  const Expr fitted = where(is_large, x >> 2, x);
  const Expr pairs = ((leading_zeros(fitted) - 1) >> 1) - 1;
  const Expr half = rounding_shift(fitted << 2 * pairs >> 1, 1);

  Expr y = operand_like(x, in_q(1, 3));
  for (int step = 0; step < 5; ++step) {
    const Expr cube = saturating_shift_left(multiply_q0(multiply_q0(y, y), y), 6);
    y = saturating_shift_left(multiply_q0(y, in_q(1.5, 3)) - multiply_q0(half, cube), 3);
  }
  const Expr shift = pairs - 11 - cast(is_large, DType::I32);
  const Expr is_tiny = less_equal(x, 1);
  return {where(is_tiny, INT32_MAX, multiply_q0(y, in_q(std::sqrt(0.5), 0)) << maximum(shift, 0)),
          where(is_tiny, 0, minimum(shift, 0))};
}

}  // namespace ingot::tflite
