// The coefficients are minimax fits for relative error, on the ranges that each function names.
#include "loops/math.hpp"

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <numbers>

namespace ingot::loops {
namespace {

using Coefficients = std::initializer_list<double>;

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr double kLn2High = 355.0 / 512;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

/// Added to this, a float is rounded to an integer, which the sum's low bits then hold.
constexpr double kRounder = 0x1.8p23;
/// Below this, e^x - 1, log(1 + x) and sin x all round to x.
constexpr double kNegligibleArgument = 0x1p-25;

/// The constant term comes first.
Register polynomial(Register x, Coefficients coefficients) {
  auto next = std::rbegin(coefficients);
  Register sum = operand_like(x, *next);
  while (++next != std::rend(coefficients)) sum = fma(sum, x, *next);
  return sum;
}

Register power_of_two(Register exponent) { return bitcast((exponent + 127) << 23, DType::F32); }

/// x = n ln 2 + r, where |r| <= ln(2) / 2.
struct Exponent {
  Register n;
  Register r;
};

Exponent split_exponent(Register x) {
  const Register shifted = fma(x, std::numbers::log2e, kRounder);
  const Register n = shifted - kRounder;
  return {bitcast(shifted, DType::I32) - bitcast(operand_like(x, kRounder), DType::I32),
          fma(n, -kLn2Low, fma(n, -kLn2High, x))};
}

Register exp_near_zero(Register r) {
  return polynomial(r, {1, 1, 0.49999994, 0.166665211, 0.041668389, 0.00836871564, 0.00138146023});
}

Register exponential(Register x) {
  // Masked attention scores are hugely negative. Computing their underflow would be very slow on
  // CPUs that handle subnormals in microcode.
  const Register underflows = less(x, -104);
  const auto [n, r] = split_exponent(where(underflows, 0, minimum(x, 89)));
  // 2^n itself may not be a normal float, but its two halves are.
  const Register half = n >> 1;
  return where(underflows, 0, exp_near_zero(r) * power_of_two(half) * power_of_two(n - half));
}

/// Beside the 1, a tiny power needn't be right, and one that overflows a little early gives 0.
Register logistic(Register x) {
  const auto [n, r] = split_exponent(-minimum(maximum(x, -89), 80));
  return 1 / fma(exp_near_zero(r), power_of_two(n), 1);
}

/// e^x - 1 = 2^n (e^r - 1) + 2^n - 1, in halves so that 2^n doesn't overflow first.
Register exponential_minus_one(Register x) {
  const auto [n, r] = split_exponent(minimum(maximum(x, -20), 89));
  const Register small =
      fma(r * r, polynomial(r, {1 / 2.0, 1 / 6.0, 1 / 24.0, 1 / 120.0, 1 / 720.0, 1 / 5040.0}), r);
  const Register half = power_of_two(n - 1);
  return where(less(abs(x), kNegligibleArgument), x, fma(half, small, half - 0.5) * 2);
}

/// log x = n ln 2 + log m, where sqrt(1/2) <= m < sqrt(2). With f = m - 1 and s = f / (2 + f),
/// log m = 2 atanh s = f - s (f - s^2 P(s^2)).
Register logarithm(Register x) {
  const Register subnormal = less(x, std::numeric_limits<float>::min());
  const Register bits = bitcast(where(subnormal, x * 0x1p24, x), DType::I32);
  const Register exponent = (bits - bitcast(operand_like(x, std::sqrt(0.5)), DType::I32)) >> 23;
  const Register f = bitcast(bits - (exponent << 23), DType::F32) - 1;
  const Register n = cast(where(subnormal, exponent - 24, exponent), DType::F32);
  const Register s = f / (2 + f);
  const Register tail =
      s * (f - s * s * polynomial(s * s, {0.666667819, 0.399769872, 0.298878938}));
  const Register result = fma(n, kLn2High, f + fma(n, kLn2Low, -tail));
  return where(greater(x, 0), where(equal(x, HUGE_VAL), x, result),
               where(equal(x, 0), -HUGE_VAL, operand_like(x, NAN)));
}

/// The quotient makes up for what rounding 1 + x has lost.
Register logarithm_of_one_plus(Register x) {
  const Register sum = 1 + x;
  const Register lost = where(greater(sum, 0) & less(sum, HUGE_VAL), (x - (sum - 1)) / sum, 0);
  return where(less(abs(x), kNegligibleArgument), x, logarithm(sum) + lost);
}

/// Takes half turns away, and for a cosine a quarter turn more, which leaves |r| <= pi / 2.
Register sine_of_moderate(Register x, bool is_cosine) {
  const Register turns = x * std::numbers::inv_pi;
  const Register shifted = (is_cosine ? turns + 0.5 : turns) + kRounder;
  const Register n = is_cosine ? (shifted - kRounder) - 0.5 : shifted - kRounder;
  // All parts of pi but the last have so few bits that their products with n are exact.
  Register r = x;
  double rest = std::numbers::pi;
  for (const int place : {6, 17, 28}) {
    const double part = std::ldexp(std::round(std::ldexp(rest, place)), -place);
    r = fma(n, -part, r);
    rest -= part;
  }
  r = fma(n, -rest, r);
  const Register tail = polynomial(
      r * r, {-1 / 6.0, 1 / 120.0, -1 / 5040.0, 1 / 362880.0, -1 / 39916800.0, 1 / 6227020800.0});
  const Register sine = where(less(abs(r), kNegligibleArgument),
                              is_cosine ? r : where(equal(x, 0), x, r), fma(r * r * r, tail, r));
  return bitcast(bitcast(sine, DType::I32) ^ bitcast(shifted, DType::I32) << 31, DType::F32);
}

/// An odd function that rounds to 1 beyond `limit`, as x P(x^2) / Q(x^2).
Register saturating(Register x, double limit, Coefficients p, Coefficients q) {
  const Register square = x * x;
  const Register inside = x * (polynomial(square, p) / polynomial(square, q));
  return minimum(maximum(where(greater(square, limit * limit), x, inside), -1), 1);
}

/// From 1 on, erf x = 1 - P(x)^-8, which is fitted for absolute error. It rounds almost exactly as
/// it nears 1, where a GELU's 1 + erf x keeps only the last few bits.
Register error_function(Register x) {
  const Register inside = x * polynomial(x * x, {1.1283791, -0.37612325, 0.1128018, -0.0267113,
                                                 0.004917537, -0.00056313566});
  const Register size = abs(x);
  Register power = polynomial(size, {0.9951522, 0.16537376, 0.037444543, 0.08641154, -0.040924467,
                                     0.02064058, -0.004577826, 0.000591786});
  for (int squarings = 0; squarings < 3; ++squarings) power = power * power;
  const Register sign = bitcast(x, DType::I32) & INT32_MIN;
  return where(less(size, 1), inside,
               bitcast(bitcast(1 - 1 / power, DType::I32) | sign, DType::F32));
}

}  // namespace

Register exp_of_negative(Register x) {
  const Register t = maximum(x * std::numbers::log2e, -127);
  // The sum's low bits are the exponent field of 2^round(t), and a field of 0 gives 0.
  const Register rounder = operand_like(x, kRounder + 127);
  const Register shifted = t + rounder;
  return polynomial(t - (shifted - rounder),
                    {1, 0.693147004, 0.240222424, 0.0555073358, 0.00967151299, 0.00132647273}) *
         bitcast(bitcast(shifted, DType::I32) << 23, DType::F32);
}

Register sine_of_vector(ScalarOp op, Register x) {
  // With more half turns than 2^12, the products above would be rounded.
  constexpr double kLargestModerate = 12000;
  Builder& b = x.builder();
  const Variable result(sine_of_moderate(x, op == ScalarOp::Cos));
  const Register is_large = greater(abs(x), kLargestModerate);
  b.branch(b.any_lane(is_large),
           [&] { result.set(where(is_large, compute(op, x), result.get())); });
  return result.get();
}

std::optional<Register> inline_math(ScalarOp op, Register x) {
  switch (op) {
    case ScalarOp::Exp: return exponential(x);
    case ScalarOp::Expm1: return exponential_minus_one(x);
    case ScalarOp::Log1p: return logarithm_of_one_plus(x);
    case ScalarOp::Log: return logarithm(x);
    case ScalarOp::Tanh:
      return saturating(x, 9.02, {1, 0.133797124, 0.003494028, 2.05833712e-5, 1.33189175e-8},
                        {1, 0.467130274, 0.0258710478, 0.000328308204, 7.76195691e-7});
    case ScalarOp::Logistic: return logistic(x);
    case ScalarOp::Erf: return error_function(x);
    default: return std::nullopt;
  }
}

}  // namespace ingot::loops
