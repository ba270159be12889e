#include "ops/complex_math.hpp"

#include <numbers>

#include "base/check.hpp"

namespace ingot {
namespace {

Complex times_i(const Complex& z) { return {-z.im, z.re}; }
Complex over_i(const Complex& z) { return {z.im, -z.re}; }
Expr argument(const Complex& z) { return compute(ScalarOp::Atan2, z.im, z.re); }

/// Also tells -0 from 0, which picks the side of a branch cut.
Expr with_sign_of(Expr size, Expr sign) {
  return where(less(bitcast(sign, DType::I64), 0), -size, size);
}

Complex exponential(const Complex& z) {
  return {exp(z.re) * cos(z.im), where(equal(z.im, 0), z.im, exp(z.re) * sin(z.im))};
}

Complex square_root(const Complex& z) {
  const Expr large = sqrt(magnitude(z) / 2 + abs(z.re) / 2);
  const Expr small = where(equal(large, 0), 0, abs(z.im) / (2 * large));
  const Expr is_left = less(z.re, 0);
  return {where(is_left, small, large), with_sign_of(where(is_left, large, small), z.im)};
}

Complex complex_log1p(const Complex& z) {
  const Expr near_zero = log1p(z.re * (z.re + 2) + z.im * z.im) / 2;
  return {where(less(magnitude(z), 0.5), near_zero, log(magnitude(z + 1))), argument(z + 1)};
}

Complex hyperbolic_tangent(const Complex& z) {
  // Past this, the result is 1 in size, and the squares would overflow.
  const Expr x = minimum(maximum(z.re, -300), 300);
  const Expr sine = compute(ScalarOp::Sinh, x);
  const Expr below = sine * sine + cos(z.im) * cos(z.im);
  return {sine * compute(ScalarOp::Cosh, x) / below, sin(z.im) * cos(z.im) / below};
}

/// These follow Kahan's formulas, which cancel nothing.
Complex inverse(ScalarOp op, const Complex& z) {
  using enum ScalarOp;
  const Complex a = square_root(op == Acosh ? z + -1 : -z + 1);
  const Complex b = square_root(z + 1);
  if (op == Asin)
    return {compute(Atan2, z.re, a.re * b.re - a.im * b.im),
            compute(Asinh, a.re * b.im - a.im * b.re)};
  if (op == Acos)
    return {2 * compute(Atan2, a.re, b.re), compute(Asinh, b.re * a.im - b.im * a.re)};
  return {compute(Asinh, a.re * b.re + a.im * b.im), 2 * compute(Atan2, a.im, b.re)};
}

}  // namespace

Complex operator+(const Complex& a, const Complex& b) { return {a.re + b.re, a.im + b.im}; }
Complex operator+(const Complex& a, double b) { return {a.re + b, a.im}; }
Complex operator-(const Complex& a) { return {-a.re, -a.im}; }
Complex operator*(const Complex& a, const Complex& b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
Complex operator*(const Complex& a, Expr b) { return {a.re * b, a.im * b}; }

Complex operator/(const Complex& a, const Complex& b) {
  // Dividing by the larger part first keeps the squares from overflowing.
  const Expr larger = maximum(abs(b.re), abs(b.im));
  const Expr is_zero = equal(larger, 0);
  const Complex unit{where(is_zero, 1, b.re / larger), where(is_zero, 0, -b.im / larger)};
  const Expr below = (unit.re * unit.re + unit.im * unit.im) * larger;
  const Complex above = a * unit;
  return {above.re / below, above.im / below};
}

Expr magnitude(const Complex& z) {
  const Expr larger = maximum(abs(z.re), abs(z.im));
  const Expr ratio = minimum(abs(z.re), abs(z.im)) / larger;
  const Expr is_infinite = equal(abs(z.re), HUGE_VAL) | equal(abs(z.im), HUGE_VAL);
  return where(is_infinite, HUGE_VAL, where(equal(larger, 0), 0, larger * sqrt(1 + ratio * ratio)));
}

Complex reciprocal(const Complex& z) {
  return Complex{operand_like(z.re, 1), operand_like(z.re, 0)} / z;
}

Complex cube_root(const Complex& z) {
  return Complex{cos(argument(z) / 3), sin(argument(z) / 3)} *
         compute(ScalarOp::Cbrt, magnitude(z));
}

Complex power(const Complex& base, const Complex& exponent) {
  const Complex general = exponential(evaluate(ScalarOp::Log, base) * exponent);
  const Expr gives_one = equal(exponent.re, 0) & equal(exponent.im, 0);
  const Expr gives_zero = equal(magnitude(base), 0) & greater(exponent.re, 0);
  return {where(gives_one, 1, where(gives_zero, 0, general.re)),
          where(gives_one | gives_zero, 0, general.im)};
}

Complex angle(const Complex& y, const Complex& x) {
  return over_i(evaluate(ScalarOp::Log, (x + times_i(y)) / square_root(x * x + y * y)));
}

Complex evaluate(ScalarOp op, const Complex& z) {
  using enum ScalarOp;
  switch (op) {
    case Sqrt: return square_root(z);
    case Exp: return exponential(z);
    case Expm1:
      return {expm1(z.re) * cos(z.im) - 2 * sin(z.im / 2) * sin(z.im / 2), exponential(z).im};
    case Log: return {log(magnitude(z)), argument(z)};
    case Log1p: return complex_log1p(z);
    case Sinh: return {compute(Sinh, z.re) * cos(z.im), compute(Cosh, z.re) * sin(z.im)};
    case Cosh: return {compute(Cosh, z.re) * cos(z.im), compute(Sinh, z.re) * sin(z.im)};
    case Tanh: return hyperbolic_tangent(z);
    case Sin: return over_i(evaluate(Sinh, times_i(z)));
    case Cos: return evaluate(Cosh, times_i(z));
    case Tan: return over_i(evaluate(Tanh, times_i(z)));
    case Asin:
    case Acos:
    case Acosh: return inverse(op, z);
    case Asinh: return times_i(inverse(Asin, over_i(z)));
    case Atanh: return (complex_log1p(z) + -complex_log1p(-z)) * operand_like(z.re, 0.5);
    case Atan: return over_i(evaluate(Atanh, times_i(z)));
    default: fail("it is not supported on complex numbers");
  }
}

}  // namespace ingot
