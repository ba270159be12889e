// A model's memory as places in one array, for firmware that has no heap.
#pragma once

#include <vector>

#include <array>
#include "loops/program.hpp"

namespace ingot::emit::c {

/// What the number of an arena or a slot comes to in a loop's even and odd iterations.
std::array<int64_t, 2> in_turns(const Sym& number);

/// The state comes first, then the kernels' scratch memory, and then the program's arenas.
struct StaticMemory {
  StaticMemory() = default;
  /// A UserError if a size has no bound.
  explicit StaticMemory(const loops::Program& program);

  int64_t state_bytes = 0;
  int64_t scratch_bytes = 0;
  std::vector<int64_t> arena_offsets;
  int64_t total_bytes = 0;
};

}  // namespace ingot::emit::c
