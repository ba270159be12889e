// The cores that a board can have, and how GCC builds for each.
#pragma once

#include "micro/boards/boards.hpp"

namespace ingot::micro {

struct CoreType {
  std::string name;
  Family family;
  std::string target;
  /// With the flags for its commonest form.
  Command compiler;
};

const std::vector<CoreType>& all_cores();

/// A board of which only the core is known. That is enough to measure a model's size.
Board board_for_target(std::string_view target);

}  // namespace ingot::micro
