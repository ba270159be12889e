// Special functions, of float64.
#pragma once

#include "graph/expr.hpp"

namespace ingot::mlir {

Expr log_gamma(Expr x);
Expr digamma(Expr x);
/// Hurwitz's: the sum of (q + k)^-s for k from 0 on.
Expr zeta(Expr s, Expr q);
Expr polygamma(Expr n, Expr x);
Expr inverse_erf(Expr x);
/// The modified Bessel function of the first kind and order, times exp(-|x|).
Expr bessel_i1e(Expr x);

}  // namespace ingot::mlir
