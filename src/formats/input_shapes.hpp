// Shapes by input name, as text: "x:[batch,3,224,224] mask:[batch,seq]".
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/compile.hpp"

namespace ingot {

using InputShapes = std::map<std::string, std::vector<DimSpec>>;

InputShapes parse_input_shapes(std::string_view text);

}  // namespace ingot
