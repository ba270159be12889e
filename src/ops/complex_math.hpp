// Functions of complex scalars, on their principal branches. The parts are float64.
#pragma once

#include "graph/expr.hpp"

namespace ingot {

struct Complex {
  Expr re;
  Expr im;
};

Complex operator+(const Complex& a, const Complex& b);
Complex operator+(const Complex& a, double b);
Complex operator-(const Complex& a);
Complex operator*(const Complex& a, const Complex& b);
Complex operator*(const Complex& a, Expr b);
Complex operator/(const Complex& a, const Complex& b);

Expr magnitude(const Complex& z);
Complex reciprocal(const Complex& z);
Complex cube_root(const Complex& z);
Complex power(const Complex& base, const Complex& exponent);
Complex angle(const Complex& y, const Complex& x);
/// `op` is a function of one float, from Sqrt to Atanh, but not Erf.
Complex evaluate(ScalarOp op, const Complex& z);

}  // namespace ingot
