// Computes a linear form in int32, with a binary point.
#pragma once

#include "rewrite/fixed_point/linear.hpp"

namespace ingot::fixed_point {

/// The numbers (byte - zero_point) * scale.
struct ByteGrid {
  DType type;
  float scale;
  int zero_point;

  /// That of a quantisation to bytes or from them, if it has one for all elements and it is known.
  static std::optional<ByteGrid> of(const Node& node);

  /// As ONNX's operators.
  Value quantize(Value x) const;
  Value dequantize(Value bytes) const;
  int nearest(double x) const;

  bool operator==(const ByteGrid&) const = default;
};

enum class Accuracy : uint8_t {
  /// About that of float32, for a model that says how it is to be rounded.
  Full,
  /// A small part of a step, for which a multiplier of 16 bits is enough.
  Compact,
};

/// The nearest bytes, unless int32 has too few bits for that.
std::optional<Value> round_to_grid(const Linear& x, const ByteGrid& grid, Accuracy accuracy);

/// The value in float32, with one conversion and one exact product at the very end.
std::optional<Value> evaluate(const Linear& x, Accuracy accuracy);

}  // namespace ingot::fixed_point
