// Interpolation along one axis, by the rules of ONNX's Resize.
#pragma once

#include <string_view>
#include <vector>

#include "graph/graph.hpp"

namespace ingot {

/// Resize's attributes, with the defaults of the operators that came before it.
struct Interpolation {
  std::string_view mode = "nearest";
  std::string_view coordinates = "asymmetric";
  /// If empty, down when enlarging and up when shrinking.
  std::string_view rounding;
  double cubic_coefficient = -0.75;
  bool exclude_outside = false;
  bool antialias = false;
  double extrapolation_value = 0;
};

/// A scale that stays exact while sizes are symbolic.
struct Ratio {
  Sym numerator;
  Sym denominator;
};

struct ResizedAxis {
  int axis;
  Sym size;
  Ratio scale;
  /// The region of interest, from 0 to 1, for "tf_crop_and_resize".
  Value start;
  Value end;
};

/// `x` must hold float32 or float64, unless the mode is "nearest".
Value resample(Value x, const std::vector<ResizedAxis>& axes, const Interpolation& how);

/// The nearest int64 positions inside an axis of this size.
Value clamp_to_axis(Value positions, const Sym& size);

/// The weight of an element at `distance` from the point that is sampled.
Expr linear_weight(Expr distance);
Expr cubic_weight(Expr distance, double coefficient);

}  // namespace ingot
