// What --ops takes.
#pragma once

#include "ingot/compile.hpp"

namespace ingot::cli {

/// Each is a built library, a source that is built into one, or a Python file of kernels.
CustomOperators operators_in(const std::vector<std::string>& files);

}  // namespace ingot::cli
