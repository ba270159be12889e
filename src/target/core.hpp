#pragma once

#include <algorithm>
#include <cstdint>

#include "ingot/device.hpp"
#include "ingot/dtype.hpp"

namespace ingot {

enum class Processor : uint8_t {
  Cpu,
  /// Its vectors have one lane, and its threads work in blocks.
  Gpu,
  /// One core, with no cache and little memory.
  Microcontroller,
};

/// All that the rewrites and the schedules know of a target.
struct Core {
  int vector_bytes;
  int vector_registers;
  int64_t level2_cache_bytes;
  /// Vector FMA instructions that one core can issue in a cycle.
  int multiply_adds_in_cycle = 2;
  /// The narrow integers that it multiplies and sums in one step.
  DType dot_lhs = DType::I16;
  DType dot_rhs = DType::I16;

  Processor processor = Processor::Cpu;

  /// The bytes of each operand that a microcontroller multiplies and sums in one step.
  int bytes_in_dot = 1;

  /// A GPU has so much memory for the threads of a block to share.
  int shared_bytes = 0;
  /// And so much for all the blocks in a multiprocessor.
  int all_shared_bytes = 0;
  /// About how many multiprocessors it has, each of which runs a few blocks at once.
  int multiprocessors = 0;
  /// Its tensor cores read shared memory themselves, for four warps, while those go on.
  bool has_warpgroups = false;
  /// The user lets products round their float32 operands to 10 bits, for the tensor cores.
  bool rounds_to_tf32 = false;
  /// Where it runs users' operators.
  DeviceKind device = DeviceKind::Cpu;
  /// One instruction turns a vector of float16 into float32.
  bool widens_float16 = false;
  /// It adds as many vectors of floats as it multiplies in the same cycle, in pipes of their own.
  bool has_separate_adders = false;
  /// It multiplies pairs of bfloat16 in the time of one float32.
  bool multiplies_bfloat16 = false;
  /// It multiplies small matrices of bytes or bfloat16 in one instruction, as AMX does.
  bool has_matrix_unit = false;
  /// An engine compiles its code again, as for WebAssembly. That has no prefetches, and does all of
  /// a loop's loads first, so unrolling only spills.
  bool is_virtual = false;
  /// No result may depend on any of the above, nor on the count of rows in a batch.
  bool is_reproducible = false;

  bool is_gpu() const { return processor == Processor::Gpu; }
  bool is_microcontroller() const { return processor == Processor::Microcontroller; }

  /// Of buffers, in bytes.
  int64_t alignment() const { return is_microcontroller() ? 8 : 64; }

  /// Narrow elements get as many lanes as float32, which is what they are usually computed in.
  int lanes(DType dtype) const {
    return std::max(vector_bytes / std::max<int>(size_of(dtype), 4), 1);
  }

  /// How many partial results a reduction along vectors keeps side by side.
  int partial_lanes(DType dtype) const {
    return is_reproducible ? Core{.vector_bytes = 64}.lanes(dtype) : lanes(dtype);
  }
};

}  // namespace ingot
