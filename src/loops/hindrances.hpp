#pragma once

#include <string>
#include <vector>

#include "loops/ir.hpp"

namespace ingot::loops {

/// What in a kernel's code is known to be slow, in the user's words.
std::vector<std::string> find_hindrances(const Function& kernel);

}  // namespace ingot::loops
