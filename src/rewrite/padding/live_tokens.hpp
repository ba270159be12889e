#pragma once

#include "rewrite/padding/demand.hpp"

namespace ingot::padding {

/// The bools [sequences, length] that tell which tokens must be computed. The first token of each
/// sequence always is, so that one of its own can stand in for any other.
Value live_tokens(const Demand& demand);

}  // namespace ingot::padding
