#pragma once

#include <span>

#include "graph/graph.hpp"
#include "loops/program.hpp"

namespace ingot::schedule {

/// Writes `program.plan`, which runs before each call, and adds its messages. The program's outputs
/// and arena must be known.
void build_plan_function(const Graph& graph, std::span<const Sym> scratch_bytes,
                         loops::Program& program);

}  // namespace ingot::schedule
