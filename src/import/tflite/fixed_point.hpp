// TFLite's arithmetic on int32. It rounds twice where once would do, and its results are kept here
// to the bit. A number in Qn has n bits before its point, and 31 - n behind.
#pragma once

#include "base/arithmetic.hpp"
#include "graph/expr.hpp"

namespace ingot::tflite {

/// A real factor as fraction / 2^31 * 2^shift. The fraction is 0, or at least 2^30 in magnitude.
struct Multiplier {
  static Multiplier of(double real);
  /// From steps of one scale to those of another.
  static Multiplier between(double from, double to) { return of(from / to); }

  bool operator==(const Multiplier&) const = default;

  int32_t fraction;
  int shift;
};

/// The product of two numbers in Q0, with ties rounded up.
Expr multiply_q0(Expr a, Expr b);
Expr multiply_q0(Expr a, int32_t b);

/// x / 2^count, with ties rounded away from zero. The count is from 0 to 31.
Expr rounding_shift(Expr x, Expr count);
Expr rounding_shift(Expr x, int count);

/// x * 2^headroom * multiplier.
Expr rescale(Expr x, Multiplier multiplier, int headroom = 0);
/// The same with a multiplier that varies. It also takes an int64, as TFLite does with 16 bits of
/// the fraction.
Expr rescale(Expr x, Expr fraction, Expr shift);

Expr leading_zeros(Expr x);
Expr saturated_to_int16(Expr x);

// These give Q0.

/// Of a number that is at most 0.
Expr exp_of_negative(Expr x, int integer_bits);
/// 1 / (1 + x), of a number in Q0 that is at least 0.
Expr reciprocal_of_one_plus(Expr x);
Expr logistic_of(Expr x, int integer_bits);
Expr tanh_of(Expr x, int integer_bits);

/// From a number in Q12 that is at least 1, to Q5.
Expr logarithm_of(Expr x);

/// The fraction and the shift of 1 / sqrt(x), for an integer that is at least 0.
std::pair<Expr, Expr> inverse_square_root(Expr x);

}  // namespace ingot::tflite
