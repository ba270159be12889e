// Scalar functions that the IR lacks. Those of floats take float64.
#pragma once

#include "graph/expr.hpp"

namespace ingot {

/// It wraps. With a negative exponent, only 1 and -1 give more than 0.
Expr integer_power(Expr base, Expr exponent);

Expr log_gamma(Expr x);
Expr digamma(Expr x);
/// Hurwitz's: the sum of (q + k)^-s for k from 0 on.
Expr zeta(Expr s, Expr q);
/// The same for s > 1 and q > 0, where the caller may know a quick way to x^-s.
Expr sum_of_powers(Expr s, Expr q, const std::function<Expr(Expr)>& to_minus_s);
Expr polygamma(Expr n, Expr x);
Expr inverse_erf(Expr x);
/// The modified Bessel function of the first kind and order, times exp(-|x|).
Expr bessel_i1e(Expr x);

}  // namespace ingot
