// Building for a board with its GCC alone.
#pragma once

#include "micro/boards/boards.hpp"

namespace ingot::micro {

/// The C and C++ files in a folder, in order.
Command sources_in(const std::filesystem::path& folder);

/// Returns the paths of the objects, which it writes into `folder`.
Command compile_sources(const Board& board, const Command& sources,
                        const std::filesystem::path& include_folder,
                        const std::filesystem::path& folder, const Command& flags);

/// The command that links firmware, before its objects.
Command link_command(const Board& board);

}  // namespace ingot::micro
