// IREE's parameter archives: named runs of bytes, without types or shapes.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>

namespace ingot {

struct ArchiveEntry {
  /// They lie in the mapped file. Those of a splat are a pattern that repeats.
  std::span<const std::byte> bytes;
  uint64_t length;
};

bool looks_like_irpa(std::span<const std::byte> bytes);

/// The entries of all archives that are linked in the file. Of two with one name, the first counts.
std::map<std::string_view, ArchiveEntry> read_irpa(std::span<const std::byte> file);

}  // namespace ingot
