// Functions of complex scalars, on their principal branches.
#pragma once

#include "import/mlir/item.hpp"

namespace ingot::mlir {

struct Complex {
  Expr re;
  Expr im;
};

/// Applies `function` to the elements of complex tensors. It computes in float64.
Item map_complex(const Items& operands,
                 const std::function<Complex(const std::vector<Complex>&)>& function);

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

}  // namespace ingot::mlir
