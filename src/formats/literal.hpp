// Tensors as text: "2x2xf32=1 2 3 4".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ingot/tensor.hpp"

namespace ingot {

/// Takes `TYPE=ELEMENTS`, `TYPE=@file.bin` or `@file.npy`. The elements are one that is repeated,
/// a flat list, or lists in brackets that follow the shape.
Tensor parse_literal(std::string_view text);

/// "2x2xf32".
std::string format_type(const Tensor& tensor);

/// "2x2xf32=[1 2][3 4]". It reads back exactly, unless it ends in "..." at `max_elements`.
std::string format_literal(const Tensor& tensor, int64_t max_elements = INT64_MAX);

}  // namespace ingot
