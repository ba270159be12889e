#pragma once

#include "micro/boards/boards.hpp"

namespace ingot::micro {

/// A project's board.h, which tells the sources in firmware/ about the board.
std::string board_header(const std::optional<Board>& board, bool is_bare_metal);

}  // namespace ingot::micro
