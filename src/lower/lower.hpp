#pragma once

#include "graph/graph.hpp"
#include "loops/program.hpp"
#include "target/core.hpp"

namespace ingot::lower {

/// From a graph without composites to loops: fusion, layouts, kernels and the memory plan.
loops::Program to_program(const Graph& graph, const Core& core);

}  // namespace ingot::lower
