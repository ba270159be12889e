#pragma once

#include "rewrite/passes.hpp"

namespace ingot::winograd {

/// It gives nothing unless the node is the gradient of a convolution's weights, and tiles pay.
std::optional<Value> transform_weight_gradient(const Node& node, const Values& in,
                                               const WinogradTile& tile);

}  // namespace ingot::winograd
