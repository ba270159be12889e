// Numbers of about 106 bits, as the sum of two float64s. They need an Fma that rounds once.
#pragma once

#include "loops/builder.hpp"

namespace ingot::loops {

struct DoubleDouble {
  Register high;
  /// What rounding the number to `high` has lost.
  Register low;

  /// These two are exact.
  static DoubleDouble sum_of(Register a, Register b) {
    const Register sum = a + b;
    const Register taken = sum - a;
    const Register lost_of_a = a - (sum - taken);
    return {sum, lost_of_a + (b - taken)};
  }

  static DoubleDouble product_of(Register a, Register b) {
    const Register product = a * b;
    return {product, fma(a, b, -product)};
  }

  friend DoubleDouble operator+(const DoubleDouble& a, const DoubleDouble& b) {
    const auto [sum, lost] = sum_of(a.high, b.high);
    return sum_of(sum, lost + (a.low + b.low));
  }

  friend DoubleDouble operator*(const DoubleDouble& a, const DoubleDouble& b) {
    const auto [product, lost] = product_of(a.high, b.high);
    return {product, fma(a.high, b.low, fma(a.low, b.high, lost))};
  }
};

}  // namespace ingot::loops
