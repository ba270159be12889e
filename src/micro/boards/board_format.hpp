// The JSON that describes a board. docs/boards.md has its fields.
#pragma once

#include "micro/boards/boards.hpp"

namespace ingot::micro {

/// A UserError names the field that is wrong.
Board read_board_file(std::string_view text);

/// The rows of boards.json, which have the same fields.
std::vector<Board> read_listed_boards();

}  // namespace ingot::micro
