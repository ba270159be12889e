// Comparing results, and layers with another system's activations. ingot/testing.hpp has these as
// assertions.
#pragma once

#include "ingot/nn/platform.hpp"

namespace ingot::nn {

inline constexpr double kDefaultTolerance = 1e-3;

/// Empty if they are close. Floats may differ by `tolerance` times the larger, or by half of it.
/// NaN matches NaN, and float16 may be compared with bfloat16. All else must be equal.
std::string describe_difference(const Tensor& actual, const Tensor& expected,
                                double tolerance = kDefaultTolerance);

struct LayerCheck {
  /// One for each output that differs.
  std::vector<std::string> failures;
  std::vector<std::string> warnings;
};

/// Feeds NAME.in.0, NAME.in.1 and so on to the layer, and compares its outputs with NAME.out.0 and
/// so on, or with OUTPUTS.0 and so on.
LayerCheck compare_layer(const Platform& platform, const Function& layer,
                         const WeightStore& weights, const WeightStore& activations,
                         const std::string& name, double tolerance = kDefaultTolerance,
                         const std::string& outputs = "");

}  // namespace ingot::nn
