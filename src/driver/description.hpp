#pragma once

#include <string>
#include <vector>

#include "driver/compile.hpp"

namespace ingot {

/// The JSON that an artifact carries for one of its variants. docs/artifacts.md has the format.
std::string describe(const Variant& variant, const std::vector<Variant>& all,
                     const std::string& symbol);

}  // namespace ingot
