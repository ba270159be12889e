// A layer's weights as narrow numbers. They are [taps, channels, outputs] throughout.
#pragma once

#include <vector>

#include "rewrite/precision/layers.hpp"

namespace ingot {

/// What is done to a layer's input before it is rounded to integers, and undone in the weights.
struct InputTransform {
  /// For each channel, x becomes (x - center) * factor.
  std::vector<float> centers;
  std::vector<float> factors;
  /// The channels are then cut into so many parts, which a Hadamard matrix mixes. That spreads an
  /// outlier, which would otherwise leave few steps for the other numbers.
  int parts = 1;
};

/// The factors give a channel's activations and its weights the same share of their ranges.
InputTransform equalize(const std::vector<Tensor>& weights, const ChannelStatistics& statistics,
                        bool centers, int parts);

/// The fast Hadamard transform of a power of two of items, without its normalising factor.
template <typename Butterfly>
void hadamard(int count, const Butterfly& butterfly) {
  for (int distance = 1; distance < count; distance *= 2) {
    for (int i = 0; i < count; ++i) {
      if ((i & distance) == 0) butterfly(i, i + distance);
    }
  }
}

/// One bit is left, so that a paired product can add two codes.
inline constexpr double kLargestInt16Code = 16383;

struct IntegerWeights {
  Tensor codes;
  /// These have one element for each output. The sums of the codes are int32.
  Tensor scales;
  Tensor sums;
  /// What centering took from the result, and what rounding the weights takes on average.
  Tensor biases;
};

/// The magnitudes of an output's codes add up to at most `largest_sum`.
IntegerWeights round_to_integers(const Tensor& weights, DType type, double largest_sum,
                                 const InputTransform& transform,
                                 const ChannelStatistics& statistics);

Tensor round_to_bfloat16(const Tensor& weights);

}  // namespace ingot
