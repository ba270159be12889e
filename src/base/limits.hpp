// Limits on models, far above what real ones need. Input past one is refused at once.
#pragma once

#include <cstdint>
#include "base/check.hpp"

namespace ingot {

/// Of a model's own file. Its external data and stores of weights are mapped, and may be larger.
inline constexpr int64_t kMaxModelBytes = int64_t{16} << 30;

inline constexpr int kMaxRank = 32;
inline constexpr int kMaxProcesses = 4096;

/// Elements in one tensor. Offsets in bytes then stay far from overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

/// A size that is chosen at run time.
inline constexpr int64_t kMaxDim = INT32_MAX;

inline constexpr int64_t kMaxNodes = 1'000'000;

/// A size whose `complexity` is past this is computed as the model runs, and gets a name instead.
inline constexpr int64_t kMaxSizeComplexity = 256;

inline void check_rank(size_t rank) {
  if (rank > kMaxRank) fail("a rank of {} is past the limit of {}", rank, kMaxRank);
}

}  // namespace ingot
