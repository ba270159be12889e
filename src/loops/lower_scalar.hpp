// Scalar operations in terms of what machines have.
#pragma once

#include <span>

#include "loops/builder.hpp"

namespace ingot::loops {

/// The type of the registers and buffers that hold `dtype`: for a narrow float or an integer of
/// fewer than 8 bits, its bits.
DType holder_of(DType dtype);
Register hold(Builder& b, Scalar value);

/// Emits `op` with the meaning of `apply`, except that an integer divisor of 0 gives any result.
/// `types` are those of the operands, and `result` that of the result, before `holder_of`. A GPU
/// has instructions that convert halves, and a quicker erf and tanh than the polynomials.
Register lower(ScalarOp op, DType result, std::span<const DType> types, Registers operands,
               bool is_for_gpu = false);

}  // namespace ingot::loops
