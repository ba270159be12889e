#pragma once

#include <cstdint>

#include "ingot/dtype.hpp"

namespace ingot {

/// A float format narrower than float32. Ingot stores these, and computes on them in float32.
struct NarrowFloat {
  int exponent_bits;
  int mantissa_bits;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t sign_bit() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }
  uint64_t infinity() const { return ((uint64_t{1} << exponent_bits) - 1) << mantissa_bits; }
  uint64_t nan() const { return infinity() | uint64_t{1} << (mantissa_bits - 1); }

  double decode(uint64_t bits) const;
  /// Rounds to nearest even.
  uint64_t encode(double value) const;
};

bool is_narrow_float(DType type);
NarrowFloat narrow_float(DType type);

}  // namespace ingot
