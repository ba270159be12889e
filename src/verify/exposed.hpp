// Making a graph give values from within it.
#pragma once

#include "graph/graph.hpp"

namespace ingot::verify {

/// A copy with the same inputs, whose outputs are the values, named by their positions.
std::unique_ptr<Graph> graph_giving(const Graph& graph, const Values& values);

}  // namespace ingot::verify
