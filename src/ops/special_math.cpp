// The gamma functions move their argument past kShift, from where a few terms of an asymptotic
// series reach float64's precision.
#include "ops/special_math.hpp"

#include <numbers>

#include "base/arithmetic.hpp"

namespace ingot {
namespace {

using std::numbers::pi;

constexpr int kShift = 10;
/// B2, B4, B6...
constexpr std::array kBernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6};

Expr is_pole(Expr x) { return less_equal(x, 0) & equal(x, floor(x)); }

/// The sum of B(2k) * weight(2k) / x^(2k), for k from 1 on.
Expr bernoulli_series(Expr x, const std::function<double(int)>& weight) {
  const Expr inverse_square = 1 / (x * x);
  Expr sum = operand_like(x, 0);
  for (int k = kBernoulli.size(); k > 0; --k)
    sum = (sum + kBernoulli[k - 1] * weight(2 * k)) * inverse_square;
  return sum;
}

}  // namespace

Expr integer_power(Expr base, Expr exponent) {
  Expr result = operand_like(base, 1);
  Expr square = base;
  for (int bit = 0; bit < bit_width(base.dtype()); ++bit) {
    result = where(equal(exponent >> bit & 1, 0), result, result * square);
    square = square * square;
  }
  return is_signed_integer(base.dtype())
             ? where(less(exponent, 0) & not_equal(abs(base), 1), 0, result)
             : result;
}

Expr log_gamma(Expr x) {
  const Expr is_reflected = less(x, 0);
  const Expr z = where(is_reflected, 1 - x, x);
  const Expr far = z + kShift;
  // The factors are divided by `far`, so that their product can't overflow.
  Expr steps = z / far;
  for (int i = 1; i < kShift; ++i) steps = steps * ((z + i) / far);
  const Expr stirling = (z - 0.5) * log(far) - far + std::log(2 * pi) / 2 +
                        far * bernoulli_series(far, [](int n) { return 1.0 / (n * (n - 1)); });
  const Expr direct = where(equal(z, 1) | equal(z, 2), 0, stirling - log(steps));
  const Expr reflected = log(pi / abs(sin(pi * (x - round(x))))) - direct;
  return where(is_pole(x) | equal(abs(x), HUGE_VAL), HUGE_VAL,
               where(is_reflected, reflected, direct));
}

Expr digamma(Expr x) {
  const Expr is_reflected = less(x, 0);
  const Expr z = where(is_reflected, 1 - x, x);
  const Expr far = z + kShift;
  Expr direct = log(far) - 0.5 / far - bernoulli_series(far, [](int n) { return 1.0 / n; });
  for (int i = 0; i < kShift; ++i) direct = direct - 1 / (z + i);
  return where(
      is_pole(x), NAN,
      where(is_reflected, direct - pi / compute(ScalarOp::Tan, pi * (x - round(x))), direct));
}

Expr sum_of_powers(Expr s, Expr q, const std::function<Expr(Expr)>& to_minus_s) {
  const Expr far = q + kShift;
  // Euler and Maclaurin's sum of the rest.
  Expr tail = far / (s - 1) + 0.5;
  Expr factor = s / (2 * far);
  for (int n = 2; const double number : kBernoulli) {
    tail = tail + number * factor;
    factor = factor * (s + (n - 1)) * (s + n) / ((n + 1) * (n + 2) * far * far);
    n += 2;
  }
  Expr sum = tail * to_minus_s(far);
  for (int i = kShift; i-- > 0;) sum = sum + to_minus_s(q + i);
  return sum;
}

Expr zeta(Expr s, Expr q) {
  const Expr sum = sum_of_powers(s, q, [&](Expr x) { return pow(x, -s); });
  const Expr at_pole = where(equal(s % 2, 0), HUGE_VAL, operand_like(s, NAN));
  return where(equal(s, 1), HUGE_VAL, where(less(s, 1), NAN, where(is_pole(q), at_pole, sum)));
}

Expr polygamma(Expr n, Expr x) {
  const Expr higher = (2 * (n % 2) - 1) * exp(log_gamma(n + 1)) * zeta(n + 1, x);
  return where(less(n, 0) | not_equal(n, floor(n)), NAN, where(equal(n, 0), digamma(x), higher));
}

Expr inverse_erf(Expr x) {
  // Winitzki's guess is within 0.2%, and each of Halley's steps triples its digits.
  constexpr double kShape = 0.147;
  const Expr size = abs(x);
  const Expr logarithm = log1p(-size) + log1p(size);
  const Expr middle = 2 / (pi * kShape) + logarithm / 2;
  Expr y = where(less(size, 1e-3), size * (std::sqrt(pi) / 2),
                 sqrt(sqrt(middle * middle - logarithm / kShape) - middle));
  for (int step = 0; step < 3; ++step) {
    const Expr error =
        where(less(size, 0.5), erf(y) - size, (1 - size) - compute(ScalarOp::Erfc, y));
    y = y - error / (2 / std::sqrt(pi) * exp(-y * y) + y * error);
  }
  y = where(equal(size, 1), HUGE_VAL, y);
  return where(less(x, 0), -y, y);
}

Expr bessel_i1e(Expr x) {
  constexpr int kLimitOfSeries = 20;
  const Expr size = abs(x);
  Expr series = operand_like(x, 1);
  for (int k = 2 * kLimitOfSeries; k > 0; --k)
    series = 1 + series * (size * size) * (0.25 / (k * (k + 1)));
  Expr asymptotic = operand_like(x, 1);
  for (int k = kLimitOfSeries; k > 0; --k)
    asymptotic = 1 + asymptotic * (1 / size) * (((2 * k - 1) * (2 * k - 1) - 4) / (8.0 * k));
  const Expr y = where(less(size, kLimitOfSeries), series * size / 2 * exp(-size),
                       asymptotic / sqrt(2 * pi * size));
  return where(less(x, 0), -y, y);
}

}  // namespace ingot
