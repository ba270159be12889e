#pragma once

#include <span>
#include <vector>

#include "base/sym.hpp"

namespace ingot::loops {

/// Every buffer starts on a cache line.
inline constexpr int64_t kBufferAlignment = 64;

inline Sym aligned_size(const Sym& bytes, int64_t alignment = kBufferAlignment) {
  return ceil_div(bytes, alignment) * alignment;
}

/// A buffer that is needed from one step to another, both included.
struct Lifetime {
  Sym bytes;
  int first_step;
  int last_step;
};

struct MemoryPlan {
  std::vector<Sym> offsets;
  Sym total_bytes;
};

/// Places buffers in one arena, so that those that are needed at once never overlap, whatever the
/// dimensions turn out to be.
MemoryPlan plan_memory(std::span<const Lifetime> buffers);

/// The same in less room, if all sizes are fixed. It takes time in the square of their count.
MemoryPlan plan_memory_tightly(std::span<const Lifetime> buffers, int64_t alignment);

}  // namespace ingot::loops
