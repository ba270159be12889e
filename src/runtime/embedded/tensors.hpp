// Checking a call's tensors. Each function leaves its reason for failing in the context.
#pragma once

#include "context.hpp"

namespace ingot::embedded {

/// Fills in the context's `dims`, and the inputs' `buffers`.
IngotStatus bind_inputs(IngotContext& context, const Function& function, const IngotTensor* inputs);

/// Fills in an output's buffer, once its shape is known. Gives it memory if it has none.
IngotStatus bind_output(IngotContext& context, const Function& function, int32_t output,
                        const int64_t* shape, IngotTensor& tensor);

}  // namespace ingot::embedded
