#pragma once

#include "graph/graph.hpp"

namespace ingot::kernels {

/// Loops hold one scalar where their graph may have to store a tensor, such as the distances of all
/// pairs of points. If each of these is at least 0, it stores none that is much larger than the
/// kernel's own buffers.
std::vector<Sym> conditions_on_memory(const Graph& graph, const std::vector<TensorType>& buffers);

}  // namespace ingot::kernels
