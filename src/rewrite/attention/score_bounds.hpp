// What an attention's masks alone tell of its scores, however the model spells them.
//
// A score is a function of one product of a query and a key, and of masks and biases. If that
// function is monotonic, its values at the least and the largest product bound the score. Those
// bounds depend on the masks alone, so they are computed once for all heads and layers, and at
// compile time where the masks are constant.
#pragma once

#include "ops/attention/softmax_product.hpp"

namespace ingot {

/// Each score lies between its two bounds. They have a size of 1 along the axes that they don't
/// vary along.
struct ScoreBounds {
  Value one;
  Value other;

  /// A hidden key has a weight of exactly 0 if its query has a visible one. With a NaN, a key is
  /// neither.
  Value is_hidden() const;
  Value is_visible() const;
  /// For each query, the keys from the first that is not hidden to the last. One that has no
  /// visible key gets all, since the model then weighs even the hidden ones.
  KeyRange visible_keys() const;
};

/// For products of a query and a key up to this magnitude. It gives nothing unless the bounds vary
/// from key to key.
std::optional<ScoreBounds> bound_scores(Value scores,
                                        double largest_product = kLargestProductInRange);

}  // namespace ingot
