// The reference interpreter: the meaning of a graph, written for clarity. Sums of floats are
// accumulated in float64.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace ingot {

/// The size of each dimension, by name.
using DimValues = std::map<std::string, int64_t>;

/// Computes a graph's outputs. Inputs that don't fit it are a UserError.
std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs);

/// Computes one node's results, and adds the dimensions that it binds.
std::vector<Tensor> interpret(const Node& node, std::span<const Tensor> operands, DimValues& dims);
/// The same for a node that uses no dimension.
std::vector<Tensor> interpret(const Node& node, std::span<const Tensor> operands);

}  // namespace ingot
