// The room that a model takes, as a cross compiler builds it.
#pragma once

#include <optional>

#include "micro/archive/library.hpp"
#include "micro/boards/boards.hpp"

namespace ingot::micro {

struct Footprint {
  /// Code and constants, with the library routines that they pull in.
  int64_t flash_bytes;
  /// The arena, and what those routines keep.
  int64_t static_bytes;
  /// Of a function and its deepest kernel or its operators, without the library's routines.
  int64_t stack_bytes;
};

/// Links the model alone. The folder holds its sources and its header.
Footprint measure_footprint(const std::filesystem::path& folder, const Interface& interface,
                            const Board& board);

/// The stack of a whole firmware, whose sources were compiled with -fstack-usage into `objects`.
int64_t stack_of_firmware(const Command& sources, const Command& objects,
                          const std::filesystem::path& model_folder, const Interface& interface,
                          const Board& board);

/// The sources and the headers, by their paths within their folders.
Files code_of(const Files& archive);

/// A UserError has a table of what takes the room.
void check_limits(const Library& library, const Board& board, std::optional<uint64_t> most_flash,
                  std::optional<uint64_t> most_ram);

}  // namespace ingot::micro
