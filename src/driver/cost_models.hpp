// What the passes ask about a core. The schedules' cost models answer, unless a chooser overrules
// them.
#pragma once

#include "driver/choices.hpp"
#include "rewrite/passes.hpp"
#include "target/core.hpp"

namespace ingot {

/// The side of the tiles of a convolution, or of its weights' gradient.
int winograd_tile(const Core& core, Chooser* chooser, const Node& node);

Panel choose_panel(const Core& core, Chooser* chooser, const Node& node, const Sym& rows,
                   const Sym& columns);

/// The cycles that a contraction takes if its sums are split into so many parts.
double cost_of_parts(const Core& core, const Node& node, int parts);

/// The core with as much of its cache as the plan should count on.
Core with_share_of_cache(Core core, Chooser* chooser);

}  // namespace ingot
