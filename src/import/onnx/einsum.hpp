#pragma once

#include <string_view>

#include "graph/graph.hpp"

namespace ingot::onnx {

/// As numpy.einsum. The operands are contracted from left to right.
Value einsum(std::string_view equation, const Values& operands);

}  // namespace ingot::onnx
