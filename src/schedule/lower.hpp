#pragma once

#include "graph/graph.hpp"
#include "loops/program.hpp"
#include "schedule/target.hpp"

namespace ingot::schedule {

/// From a graph without composites to loops: fusion, layouts, kernels and the memory plan.
loops::Program lower(const Graph& graph, const Target& target);

}  // namespace ingot::schedule
