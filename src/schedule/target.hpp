#pragma once

#include <algorithm>
#include <cstdint>

#include "ingot/dtype.hpp"

namespace ingot::schedule {

/// All that schedules know of a CPU.
struct Target {
  int vector_bytes;
  int vector_registers;
  int64_t level2_cache_bytes;
  /// Of whole vectors.
  int multiply_adds_in_cycle = 2;
  /// The narrow integers that it multiplies and sums in one step.
  DType dot_lhs = DType::I16;
  DType dot_rhs = DType::I16;

  /// A microcontroller: one core, with no cache and little memory.
  bool is_small = false;
  /// The bytes of each operand that such a core multiplies and sums in one step.
  int bytes_in_dot = 1;

  /// Of buffers, in bytes.
  int64_t alignment() const { return is_small ? 8 : 64; }

  /// Narrow elements get as many lanes as float32, which is what they are usually computed in.
  int lanes(DType dtype) const {
    return std::max(vector_bytes / std::max<int>(size_of(dtype), 4), 1);
  }
};

}  // namespace ingot::schedule
