#pragma once

#include <memory>

#include "graph/graph.hpp"

namespace ingot::fixed_point {

/// Front ends spell activations with comparisons and selections. This makes a minimum or a maximum
/// of each selection that is one, but for the sign of zero and for NaN. Any other map of floats
/// takes in the maps that compute its conditions, so that it is a function of floats alone.
std::unique_ptr<Graph> absorb_conditions(const Graph& graph);

}  // namespace ingot::fixed_point
