// The recursion over a model's graph and the bodies of its control nodes.
#pragma once

#include <functional>
#include <vector>

#include "lower/run_builder.hpp"

namespace ingot::lower {

using Addresses = std::vector<loops::Address>;

/// Gives memory to an output. It is called as soon as the output's sizes are known.
using PlaceOutput = std::function<loops::Address(int position)>;

/// Adds the steps that compute a graph. Its inputs and outputs are row-major.
void lower_graph(RunBuilder& run, const Graph& graph, const Core& core, const Addresses& inputs,
                 const PlaceOutput& place_output);

/// Adds a BindDim, an If or a While, and returns where its results are.
Addresses lower_control(RunBuilder& run, const Node& node, const Core& core,
                        const Addresses& operands);

}  // namespace ingot::lower
