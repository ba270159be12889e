// Trading precision for speed, within an error that the user states.
#pragma once

#include "driver/compile.hpp"

namespace ingot {

/// Refuses options about precision that are unknown, or that lack or exclude one another.
void check_precision_options(const CompileOptions& options);

/// The graph with each layer in the type that measurement chooses.
std::unique_ptr<Graph> calibrate(const Graph& graph, const Target& target,
                                 const CompileOptions& options);

}  // namespace ingot
