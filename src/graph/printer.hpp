#pragma once

#include <string>

#include "graph/graph.hpp"

namespace ingot {

/// The live nodes, one a line, for people to read.
std::string print(const Graph& graph);

}  // namespace ingot
