// The typing rules of the primitives. `Graph::add` applies them, so no graph is ever ill-formed.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace ingot {

/// The types of a node's results. A broken rule is a bug in the caller: the builder's functions
/// have already told the user what was wrong with their model.
std::vector<TensorType> infer_types(const Primitive& primitive, const Values& operands);

/// Refuses a shape past the limits, and requires that no size is negative.
void require_valid_shape(Graph& graph, const Shape& shape);

}  // namespace ingot
