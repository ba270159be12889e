#pragma once

#include "plan/rows.hpp"
#include "target/core.hpp"

namespace ingot::plan {

/// Joins chains of stages whose temporaries would leave the cache, as between an expansion, a
/// depthwise convolution and a projection. Each temporary shrinks to the band that is in work.
std::vector<Group> group_bands(std::vector<Group> groups, Stages& stages, const Core& core);

}  // namespace ingot::plan
