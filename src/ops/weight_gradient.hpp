// The gradient of a convolution's weights.
#pragma once

#include "ops/composites.hpp"

namespace ingot {

namespace composites {

/// Its operands are the convolution's image, and the gradient of its result.
struct WeightGradient final : Composite {
  WeightGradient(Window window, int64_t groups);

  Window window;
  int64_t groups;
};

}  // namespace composites

/// [output channels, channels / groups, window...]. `gradient` may leave out the last windows along
/// an axis.
Value weight_gradient(Value image, Value gradient, const Window& window, int64_t groups);

}  // namespace ingot
