// The transformations that change which loops there are, and their order.
#pragma once

#include <functional>

#include "kernels/transforms/dependences.hpp"

namespace ingot::kernels {

/// Makes it a loop over tiles, which gets `outer_name`, around a loop within a tile. The iterations
/// keep their order.
void split_loop(Definition& kernel, Statement& loop, int64_t size, const std::string& outer_name);

/// The loops from `loop` down to the last one that `is_wanted`. Throws a RefusedRequest unless each
/// holds the next directly.
Enclosing band_from(const Statement& loop, const std::function<bool(const Statement&)>& is_wanted);

/// Nests the band that starts at `loop` in another order, or throws a RefusedRequest.
void permute_loops(const Definition& kernel, const Dependences& dependences, Statement& loop,
                   const Enclosing& band, const Enclosing& order);

}  // namespace ingot::kernels
