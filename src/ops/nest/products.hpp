// Finds matmuls and convolutions in sums over the axes of a loop nest.
#pragma once

#include "graph/builder.hpp"

namespace ingot {

/// The sum over k of lhs * rhs. Both have all the nest's axes, with the size 1 where they don't
/// vary, and each of the other axes has one of these roles.
struct NestedProduct {
  Value lhs;
  Value rhs;
  Axes batch, m, n, k;

  NestedProduct swapped() const { return {rhs, lhs, batch, n, m, k}; }
  const Sym& extent(int axis) const { return lhs.dim(axis) == 1 ? rhs.dim(axis) : lhs.dim(axis); }
  Shape extents(const Axes& axes) const;
  /// `x`, whose elements lie in the order of `axes`, with all the nest's axes.
  Value in_nest(Value x, const Axes& axes) const;
};

/// `x` with only `axes`, in that order. Its others have the size 1.
Value only_axes(Value x, const Axes& axes);

/// The sum of `terms` over `axes`, which it keeps with the size 1, if that is better computed as a
/// matmul or a convolution than as a plain reduction.
std::optional<Value> sum_of_products(Value terms, const Axes& axes);

/// The product as a convolution, if its lhs is windows of an image.
std::optional<Value> as_convolution(const NestedProduct& product);

}  // namespace ingot
