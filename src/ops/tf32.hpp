#pragma once

#include "base/arithmetic.hpp"

namespace ingot {

/// The nearest float32 whose last 13 bits are 0. Tensor cores would cut those off.
template <Operand T>
T round_to_tf32(const T& x) {
  const T rounded = (bitcast(x, DType::U32) + 0x1000) & 0xffffe000U;
  return bitcast(where(is_nan(x), 0x7fc00000U, rounded), DType::F32);
}

}  // namespace ingot
