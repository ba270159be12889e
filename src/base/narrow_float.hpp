#pragma once

#include <cstdint>
#include <optional>

#include "ingot/dtype.hpp"

namespace ingot {

/// A float format narrower than float32. Ingot stores these, and computes on them in float32.
struct NarrowFloat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  /// The bits of the largest finite number. Magnitudes above it, but for `infinity`, are NaN.
  uint32_t largest;
  /// It may take the place of negative zero.
  std::optional<uint32_t> nan = std::nullopt;
  std::optional<uint32_t> infinity = std::nullopt;

  /// Whether it holds only powers of two: no sign, no zero and no subnormals.
  bool is_scale() const { return mantissa_bits == 0; }
  uint32_t sign_bit() const { return uint32_t{1} << (exponent_bits + mantissa_bits); }
  bool has_negative_zero() const { return nan != sign_bit(); }
  /// What a magnitude becomes that rounds to more than the largest.
  uint32_t overflow() const { return infinity.value_or(nan.value_or(largest)); }

  double decode(uint64_t bits) const;
  /// Rounds to nearest even, which for a scale is up. Without a NaN, NaN gives 0.
  uint64_t encode(double value) const;
};

bool is_narrow_float(DType type);
inline bool is_half(DType type) { return type == DType::F16 || type == DType::BF16; }
NarrowFloat narrow_float(DType type);

}  // namespace ingot
