#pragma once

#include "ops/composites.hpp"

namespace ingot {

/// Each element of `x` adds the window's weights to the result, whose spatial sizes are `sizes`.
/// `weights` are [channels, output channels / groups, window...]. The padding is cropped.
Value transposed_convolution(Value x, Value weights, const Window& window, int64_t groups,
                             const Shape& sizes);

}  // namespace ingot
