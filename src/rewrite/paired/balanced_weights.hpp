// A paired product adds activations to weights, so both must be of one magnitude.
#pragma once

#include <optional>

#include "ingot/tensor.hpp"

namespace ingot {

/// Weights [taps, channels, columns] as a factor for each row, one for each column, and a rest that
/// is about 1 in magnitude. The factors are powers of two, so nothing is rounded.
struct BalancedWeights {
  /// [taps, channels], of at most 1. Their signs look random, which keeps the products of pairs
  /// from piling up where activations or weights have one sign.
  Tensor row_factors;
  Tensor column_factors;
  /// The rest: [panel, triple, 3, width], with zeros as padding.
  Tensor panels;
  /// For each column of that, the sum of r0 * r1 over its triples.
  Tensor pair_products;
};

/// It gives nothing unless the weights are dense, as trained ones are. A weight of 0 must keep a
/// huge activation out of its result, and a paired product lets in that activation's rounding
/// error.
std::optional<BalancedWeights> balance(const Tensor& weights, int width);

}  // namespace ingot
