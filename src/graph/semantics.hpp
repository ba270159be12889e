// The interpreter's meaning of the primitives that compute or move elements.
#pragma once

#include "graph/interpreter.hpp"

namespace ingot {

int64_t size_at(const Sym& size, const DimValues& dims);
Tensor allocate(const TensorType& type, const DimValues& dims);

std::vector<Tensor> compute_elements(const Node& node, std::span<const Tensor> operands,
                                     const DimValues& dims);

}  // namespace ingot
