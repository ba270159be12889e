#pragma once

#include <algorithm>
#include <cstdint>

#include "ingot/dtype.hpp"

namespace ingot {

/// All that schedules know of a CPU or a GPU.
struct Core {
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

  /// A GPU has so much memory for the threads of a block to share. Its vectors have one lane.
  int shared_bytes = 0;
  /// The user lets products round their float32 operands to 10 bits, for the tensor cores.
  bool rounds_to_tf32 = false;
  /// Where it runs users' operators: the device type of abi.h.
  int device = INGOT_CPU;

  bool is_gpu() const { return shared_bytes > 0; }

  /// Of buffers, in bytes.
  int64_t alignment() const { return is_small ? 8 : 64; }

  /// Narrow elements get as many lanes as float32, which is what they are usually computed in.
  int lanes(DType dtype) const {
    return std::max(vector_bytes / std::max<int>(size_of(dtype), 4), 1);
  }
};

}  // namespace ingot
