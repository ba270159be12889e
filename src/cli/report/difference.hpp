// Comparing an output with what the user expects.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "ingot/tensor.hpp"

namespace ingot::cli {

/// The differences that are allowed in some types, in place of the usual.
using Thresholds = std::map<DType, double>;

/// The index of the element at a row-major position, as "[0,7]".
std::string index_of(int64_t position, const Tensor& tensor);

std::optional<std::string> find_difference(const Tensor& actual, const Tensor& expected,
                                           const Thresholds& thresholds);

}  // namespace ingot::cli
