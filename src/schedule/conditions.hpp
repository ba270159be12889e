#pragma once

#include "schedule/stage.hpp"

namespace ingot::schedule {

/// Gives a fallback's condition to the stages that compute nothing but its replacement.
void add_conditions(Stages& stages, const Graph& graph);

}  // namespace ingot::schedule
