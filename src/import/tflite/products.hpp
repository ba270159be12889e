// Sums of products with weights, for every type that TFLite computes them in.
#pragma once

#include "import/tflite/op.hpp"

namespace ingot::tflite {

/// Gives sums whose last axis is that of the weights' channels.
using Product = std::function<Value(Value x, Value weights)>;

/// Exact sums of products of integers less their zero points: int32 for bytes, and int64 for an
/// `x` of int16.
Value integer_product(Value x, int32_t zero_point, Value weights, Value weights_zero_point,
                      const Product& product);

/// From sums to the scale `to`.
std::vector<Multiplier> multipliers_of(float scale, const std::vector<float>& weights_scales,
                                       float to);

/// A layer's inputs and options, by their positions.
struct Layer {
  int input = 0;
  int weights = 1;
  int bias = 2;
  /// The weights' axis of output channels.
  int channel_axis = 0;
  Activation activation = Activation::None;

  /// Without a bias, the type that the model asks sums of int16 to have.
  int bias_type = 0;
  /// Whether sums with one scale are rounded once, and not twice.
  bool rounds_once = false;
};

/// The product, plus the bias, through the activation.
Value apply_layer(Op& op, const Layer& layer, const Product& product);

}  // namespace ingot::tflite
