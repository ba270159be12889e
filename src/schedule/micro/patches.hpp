#pragma once

#include "graph/graph.hpp"
#include "target/core.hpp"

namespace ingot::schedule {

/// The `panel_width` and the `panel_depth` of a contraction on a small core.
std::pair<int, int> choose_small_panel(const Core& core, const Node& contraction, const Sym& rows,
                                       const Sym& columns);

}  // namespace ingot::schedule
