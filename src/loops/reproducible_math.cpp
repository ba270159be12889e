// Each function reduces its argument, and then sums a Taylor series to below the last place.
#include "loops/reproducible_math.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "loops/double_double.hpp"

namespace ingot::loops {
namespace float64 {
namespace {

using std::numbers::pi;

// Constants in parts, each of which is what those before it lack.
constexpr double kLn2[] = {std::numbers::ln2, 0x1.abc9e3b39803fp-56};
constexpr double kTwoThirds[] = {2.0 / 3, 0x1.5555555555555p-55};
constexpr double kHalfPi[] = {pi / 2, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};
/// The bits of 2 / pi, 53 at a time.
constexpr int64_t kTwoOverPi[] = {
    0x145f306dc9c882, 0x14a7f09d5f47d4, 0x1a6ee06db14acc, 0x13c439041fe516, 0x757bd778ac36e,
    0x91b8e909374b8,  0x324977504e8c,   0x121cfe1deb1cb1, 0x534e7dd1046be,  0x14baed1213a671,
    0x18135a2fbf209c, 0x191d639835339f, 0x93908bf177bf2,  0xa0ec7fe25fff7,  0x102cc07f79788c,
    0xb5a0a6d1f6d36,  0xfd9e4f96136e9,  0x1d18fd9a797fa8, 0x16ba93dd63f5f2, 0x1f17b3d0739f78,
    0x14a525d4d7f6bf, 0xc47e357421580};
/// A Chebyshev fit of (1 + 2x) exp(x^2) erfc(x) in (x - 4) / (x + 4), for x from 0.5 to 27.5.
constexpr double kScaledErfc[] = {
    1.2329951186255526,     -0.13962111684056253,    0.015379652102619127,
    0.06809705425469505,    -0.10103906603626016,    0.09373283499827546,
    -0.0663303658134497,    0.03716751553844642,     -0.01619773404021866,
    0.005031969972671415,   -0.00075777343482625,    -0.00019925669365832713,
    0.0001506224355538403,  -2.4399065923152382e-05, -1.122457422226363e-05,
    5.708855199403216e-06,  2.9930534208115295e-07,  -8.228929299321569e-07,
    6.724741028727314e-08,  1.0597059762801646e-07,  -1.2307439672359533e-08,
    -1.0584315800092539e-08};

/// Added to this, a number is rounded to an integer, which the sum's low bits then hold.
constexpr double kRounder = 0x1.8p52;
/// Below this, a function that is x + O(x^2) rounds to x.
constexpr double kNegligible = 0x1p-54;

double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

/// The sum of coefficient(k) x^k over so many terms.
Register series(Register x, int terms, double (*coefficient)(int k)) {
  Register sum = operand_like(x, coefficient(terms - 1));
  for (int k = terms - 2; k >= 0; --k) sum = fma(sum, x, coefficient(k));
  return sum;
}

DoubleDouble constant_like(Register x, const double* parts) {
  return {operand_like(x, parts[0]), operand_like(x, parts[1])};
}
DoubleDouble widened(Register x) { return {x, operand_like(x, 0)}; }

Register bits_of(Register x) { return bitcast(x, DType::I64); }
Register has_sign(Register x) { return less(bits_of(x), 0); }
Register with_sign_of(Register x, Register size) { return where(has_sign(x), -size, size); }
Register is_finite_and_positive(Register x) { return greater(x, 0) & less(x, HUGE_VAL); }
/// Of a whole number below 2^51.
Register as_integer(Register x) {
  return bits_of(x + kRounder) - bits_of(operand_like(x, kRounder));
}
Register two_to_the(Register exponent) { return bitcast((exponent + 1023) << 52, DType::F64); }

/// e^x = 2^n (1 + fraction).
struct Power {
  Register n;
  DoubleDouble fraction;
};

Power split_power(const DoubleDouble& x) {
  const Register n = round(x.high * std::numbers::log2e);
  const Register r = fma(n, -kLn2[0], x.high);
  const Register lost = fma(n, -kLn2[1], x.low);
  const Register tail = r * r * series(r, 13, [](int k) { return 1 / factorial(k + 2); });
  return {as_integer(n), {r, tail + fma(lost, r + tail, lost)}};
}

Register exponential(const DoubleDouble& x) {
  const Register inside = minimum(maximum(x.high, -746), 710);
  const auto [n, fraction] = split_power({inside, where(equal(inside, x.high), x.low, 0)});
  const auto [sum, lost] = DoubleDouble::sum_of(operand_like(inside, 1), fraction.high);
  // 2^n itself may not be a normal number, but its two halves are.
  const Register half = n >> 1;
  return (sum + (lost + fraction.low)) * two_to_the(half) * two_to_the(n - half);
}

Register exponential_minus_one(Register x) {
  const auto [n, fraction] = split_power(widened(minimum(maximum(x, -40), 710)));
  const Register half = two_to_the(n - 1);
  return where(less(abs(x), kNegligible), x,
               fma(half, fraction.low, fma(half, fraction.high, half - 0.5)) * 2);
}

/// log x = n ln 2 + 2 atanh s, where s = (m - 1) / (m + 1) and sqrt(1/2) <= m < sqrt(2).
DoubleDouble logarithm(Register x) {
  const Register subnormal = less(x, std::numeric_limits<double>::min());
  const Register bits = bits_of(where(subnormal, x * 0x1p54, x));
  const Register exponent = (bits - bits_of(operand_like(x, std::numbers::sqrt2 / 2))) >> 52;
  const Register m = bitcast(bits - (exponent << 52), DType::F64);
  const Register n = cast(cast(where(subnormal, exponent - 54, exponent), DType::I32), DType::F64);
  const DoubleDouble divisor = DoubleDouble::sum_of(m, operand_like(x, 1));
  const Register quotient = (m - 1) / divisor.high;
  const DoubleDouble s{
      quotient, fma(-quotient, divisor.low, fma(-quotient, divisor.high, m - 1)) / divisor.high};
  const DoubleDouble square = s * s;
  const Register tail =
      square.high * series(square.high, 11, [](int k) { return 2.0 / (2 * k + 5); });
  const DoubleDouble sum = widened(n) * constant_like(x, kLn2) +
                           DoubleDouble{s.high * 2, s.low * 2} +
                           s * square * (constant_like(x, kTwoThirds) + widened(tail));
  const Register at_ends = where(equal(x, 0), -HUGE_VAL, where(less(x, 0), NAN, x));
  return {where(is_finite_and_positive(x), sum.high, at_ends), sum.low};
}

/// The quotient makes up for what rounding 1 + x has lost.
Register logarithm_of_one_plus(Register x) {
  const auto [sum, lost] = DoubleDouble::sum_of(operand_like(x, 1), x);
  const DoubleDouble rough = logarithm(sum);
  const Register rest = where(is_finite_and_positive(sum), rough.low + lost / sum, 0);
  return where(less(abs(x), kNegligible), x, rough.high + rest);
}

Register power(Register x, Register y) {
  const Register size = exponential(logarithm(abs(x)) * widened(y));
  const Register is_whole = equal(round(y), y);
  const Register is_odd = is_whole & not_equal(round(y * 0.5) * 2, y);
  const Register is_one = equal(y, 0) | equal(x, 1) | (equal(x, -1) & equal(abs(y), HUGE_VAL));
  return where(is_one, 1,
               where(is_finite_and_positive(-x) & ~is_whole, NAN,
                     where(is_odd, with_sign_of(x, size), size)));
}

Register cube_root(Register x) {
  const Register size = abs(x);
  const Register rough = exponential(widened(logarithm(size).high / 3));
  const Register better = rough - (rough - size / (rough * rough)) / 3;
  return where(is_finite_and_positive(size), with_sign_of(x, better), x);
}

/// x times 2 / pi, less a multiple of 4. Each product with some bits of that factor is exact, so
/// its whole turns can be dropped before they swamp the rest, as in Payne and Hanek's method.
DoubleDouble quarter_turns_of_huge(Register x) {
  Builder& b = x.builder();
  const int64_t count = std::size(kTwoOverPi);
  const BufferId table = b.add_buffer({Buffer::Space::Local, DType::F64, count});
  for (int64_t i = 0; i < count; ++i) b.store({table, i}, operand_like(x, kTwoOverPi[i]));
  const auto within_turn = [](Register turns) { return fma(round(turns * 0.25), -4, turns); };
  const Variable scaled(x);
  const Variable high(b.broadcast(operand_like(x, 0), x.lanes()));
  const Variable low(high.get());
  b.loop("part", count, [&](const Sym& i) {
    scaled.set(scaled.get() * 0x1p-53);
    const DoubleDouble product =
        DoubleDouble::product_of(scaled.get(), b.load({table, i}, {DType::F64}));
    const DoubleDouble sum =
        DoubleDouble{high.get(), low.get()} +
        DoubleDouble::sum_of(within_turn(product.high), within_turn(product.low));
    high.set(within_turn(sum.high));
    low.set(sum.low);
  });
  return {high.get(), low.get()};
}

/// The sine and the cosine.
std::pair<Register, Register> on_circle(Register x) {
  Builder& b = x.builder();
  const Variable quarters(round(x * (2 / pi)));
  const DoubleDouble near = widened(fma(quarters.get(), -kHalfPi[0], x)) +
                            widened(-quarters.get()) * constant_like(x, kHalfPi + 1);
  const Variable high(near.high);
  const Variable low(near.low);
  const Register is_huge = greater(abs(x), 0x1p30);
  b.branch(b.any_lane(is_huge), [&] {
    const DoubleDouble turns = quarter_turns_of_huge(x);
    const Register whole = round(turns.high);
    const DoubleDouble far =
        DoubleDouble::sum_of(turns.high - whole, turns.low) * constant_like(x, kHalfPi);
    quarters.set(where(is_huge, whole, quarters.get()));
    high.set(where(is_huge, far.high, high.get()));
    low.set(where(is_huge, far.low, low.get()));
  });
  const Register r = high.get();
  const Register z = -(r * r);
  const Register sine =
      r + fma(r * z, series(z, 8, [](int k) { return 1 / factorial(2 * k + 3); }), low.get());
  const Register cosine =
      1 + fma(z, series(z, 9, [](int k) { return 1 / factorial(2 * k + 2); }), -r * low.get());
  const auto after = [&](Register n) {
    const Register size = where(equal(n & 1, 0), sine, cosine);
    return where(equal(n & 2, 0), size, -size);
  };
  const Register n = as_integer(quarters.get());
  const Register turned_sine = where(equal(x, 0), x, after(n));
  return {turned_sine, after(n + 1)};
}

Register angle(Register y, Register x) {
  const Register larger = maximum(abs(x), abs(y));
  const Register smaller = minimum(abs(x), abs(y));
  const Register slope =
      where(equal(larger, 0), 0, where(equal(smaller, larger), 1, smaller / larger));
  const Register is_past_half = greater(slope, std::numbers::sqrt2 - 1);
  const Register t = where(is_past_half, (slope - 1) / (slope + 1), slope);
  const Register z = -(t * t);
  const Register small = fma(t * z, series(z, 21, [](int k) { return 1.0 / (2 * k + 3); }), t);
  const auto turned = [](Register turns, double quarters, Register by, Register otherwise) {
    return where(turns, quarters * kHalfPi[0] + (quarters * kHalfPi[1] + by), otherwise);
  };
  const Register in_octant = turned(is_past_half, 0.5, small, small);
  const Register in_quadrant = turned(greater(abs(y), abs(x)), 1, -in_octant, in_octant);
  return with_sign_of(y, turned(has_sign(x), 2, -in_quadrant, in_quadrant));
}

Register other_leg(Register x) { return sqrt(fma(-x, x, 1)); }

Register hyperbolic(ScalarOp op, Register x) {
  const Register size = abs(x);
  // e^x overflows before its half does.
  const Register is_large = greater(size, 700);
  const Register e = exponential_minus_one(where(is_large, size * 0.5, size));
  const Register large = e * 0.5 * e;
  if (op == ScalarOp::Cosh) return where(is_large, large, fma(e * 0.5, e / (e + 1), 1));
  return with_sign_of(x, where(is_large, large, (e + e / (e + 1)) * 0.5));
}

Register hyperbolic_tangent(Register x) {
  const Register e = exponential_minus_one(minimum(abs(x) * 2, 40));
  return with_sign_of(x, e / (e + 2));
}

/// log(1 + excess), or log(2x) where x is so large that its square might overflow.
Register area(Register x, Register excess) {
  const Register is_large = greater(x, 0x1p60);
  return logarithm_of_one_plus(where(is_large, x, excess)) +
         where(is_large, kLn2[0], operand_like(x, 0));
}

Register area_sine(Register x) {
  const Register size = abs(x);
  return with_sign_of(x, area(size, size + x * x / (1 + sqrt(fma(x, x, 1)))));
}

Register area_cosine(Register x) {
  return where(less(x, 1), NAN, area(x, (x - 1) + sqrt(fma(x, x, -1))));
}

Register area_tangent(Register x) {
  return with_sign_of(x, logarithm_of_one_plus(abs(x) * 2 / (1 - abs(x))) * 0.5);
}

Register error_function(ScalarOp op, Register x) {
  const Register size = minimum(abs(x), 27.5);
  const Register near_zero = x * series(-(x * x), 13, [](int k) {
                               return 2 * std::numbers::inv_sqrtpi / factorial(k) / (2 * k + 1);
                             });
  const Register scaled =
      series((size - 4) / (size + 4), std::size(kScaledErfc), [](int k) { return kScaledErfc[k]; });
  const Register rest =
      scaled / fma(size, 2, 1) * exponential(DoubleDouble::product_of(-size, size));
  if (op == ScalarOp::Erf) return where(less(size, 0.5), near_zero, with_sign_of(x, 1 - rest));
  return where(less(size, 0.5), 1 - near_zero, where(less(x, 0), 2 - rest, rest));
}

Register function_of(ScalarOp op, Register x, Register y) {
  switch (op) {
    using enum ScalarOp;
    case Pow: return power(x, y);
    case Exp: return exponential(widened(x));
    case Expm1: return exponential_minus_one(x);
    case Log: return logarithm(x).high;
    case Log1p: return logarithm_of_one_plus(x);
    case Erf:
    case Erfc: return error_function(op, x);
    case Cbrt: return cube_root(x);
    case Sin: return on_circle(x).first;
    case Cos: return on_circle(x).second;
    case Tan: return std::apply([](Register a, Register b) { return a / b; }, on_circle(x));
    case Asin: return angle(x, other_leg(x));
    case Acos: return angle(other_leg(x), x);
    case Atan: return angle(x, operand_like(x, 1));
    case Atan2: return angle(x, y);
    case Sinh:
    case Cosh: return hyperbolic(op, x);
    case Tanh: return hyperbolic_tangent(x);
    case Logistic: return 1 / (1 + exponential(widened(-x)));
    case Asinh: return area_sine(x);
    case Acosh: return area_cosine(x);
    case Atanh: return area_tangent(x);
    default: bug("the operation is exact");
  }
}

}  // namespace
}  // namespace float64

std::optional<Register> reproducible_math(ScalarOp op, std::span<const Register> operands) {
  if (op < ScalarOp::Pow || op > ScalarOp::Atanh) return std::nullopt;
  const Registers wide = transformed(operands, [](Register x) { return cast(x, DType::F64); });
  return cast(float64::function_of(op, wide.front(), wide.back()), operands[0].dtype());
}

}  // namespace ingot::loops
