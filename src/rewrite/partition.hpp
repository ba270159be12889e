// Splits a graph's work among the processes of a mesh. Inputs and outputs stay whole in each.
#pragma once

#include <memory>

#include "graph/graph.hpp"
#include "ingot/compile.hpp"

namespace ingot {

/// `x` itself, with the wish that each process holds an equal part of the axis.
Value mark_sharded(Value x, int axis);
bool is_sharding_mark(const Node& node);

/// The graph of one process. From each mark on, it computes only its own part for as long as the
/// operations allow that, and then exchanges what the next one needs.
std::unique_ptr<Graph> partition(const Graph& graph, const Mesh& mesh);

}  // namespace ingot
