#pragma once

#include "plan/stage.hpp"

namespace ingot::plan {

/// Gives a fallback's condition to the stages that compute nothing but its replacement.
void add_conditions(Stages& stages, const Graph& graph);

}  // namespace ingot::plan
