// Checking a call's tensors. Each function leaves its reason for failing in the context.
#pragma once

#include "context.hpp"

namespace ingot::embedded {

/// Fills in the context's `dims`, and the inputs' `buffers`.
IngotStatus bind_inputs(IngotContext& context, const Function& function, const IngotTensor* inputs);

/// Fills in the outputs' `buffers`, once `plan` has their shapes. Gives memory to those without.
IngotStatus bind_outputs(IngotContext& context, const Function& function, IngotTensor* outputs);

}  // namespace ingot::embedded
