// Activations, for traced scalars and whole tensors. They also take plain floats, from which the
// tables of quantised operators are made.
#pragma once

#include <cmath>
#include <numbers>
#include <type_traits>

#include "base/arithmetic.hpp"

namespace ingot {

template <Operand T>
T sigmoid(const T& x) {
  return compute(ScalarOp::Logistic, x);
}

/// The type of the constants in a formula of T, so that a float is computed as a float.
template <typename T>
using ConstantFor = std::conditional_t<Number<T>, T, double>;

template <typename T>
T exact_gelu(T x) {
  using std::erf;
  using C = ConstantFor<T>;
  return C(0.5) * x * (1 + erf(x * C(1 / std::numbers::sqrt2)));
}

/// The approximation by tanh.
template <typename T>
T fast_gelu(T x) {
  using std::tanh;
  using C = ConstantFor<T>;
  constexpr C kGain = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return C(0.5) * x * (1 + tanh(kGain * (x + C(0.044715) * x * x * x)));
}

}  // namespace ingot
