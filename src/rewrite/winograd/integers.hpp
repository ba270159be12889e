#pragma once

#include "ops/composites.hpp"

namespace ingot::winograd {

/// The exact int32 convolution of int16 that are differences of bytes, with tiles of at most
/// `side`. It gives nothing unless the window has 3 taps along the axes that are transformed.
std::optional<Value> convolve_integers(Value image, const Tensor& weights, const Window& window,
                                       const Shape& result, int side);

}  // namespace ingot::winograd
