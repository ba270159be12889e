// Arguments that a graph replaces whole, as an optimiser does its weights and moments. The new
// elements are written over the old ones, and in one pass where they depend on each other.
#pragma once

#include <vector>

#include "plan/rows.hpp"

namespace ingot::plan {

/// Makes one stage of an elementwise update and the elementwise stages that it reads. It comes
/// straight after fusion.
void join_elementwise_updates(Stages& stages, const Graph& graph);

/// Gives an update its argument's storage, if the old elements are not needed once it has written
/// the new ones. Returns the positions of those outputs.
std::vector<int> overwrite_arguments(Stages& stages, const std::vector<Group>& groups,
                                     const Graph& graph);

}  // namespace ingot::plan
