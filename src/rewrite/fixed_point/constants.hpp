// The scales and offsets of quantised layers: small constants that broadcast to a layer's result.
#pragma once

#include <cmath>

#include "base/vectors.hpp"
#include "graph/compact.hpp"

namespace ingot::fixed_point {

/// `x` with no more elements than tell its positions apart. It is a constant node if it can be
/// computed now, and then has rank 0 if all its elements are equal.
inline Value simplest(Value x) {
  x = folded(compact(x));
  const auto* known = x.node().as<prim::Constant>();
  if (!known || known->tensor.size() == 0) return x;
  const Scalar first = get_element(known->tensor, 0);
  for (int64_t i = 1; i < known->tensor.size(); ++i) {
    if (get_element(known->tensor, i) != first) return x;
  }
  return x.literal(first);
}

inline bool is_known(Value x) { return x.node().as<prim::Constant>() != nullptr; }

/// The number that all elements of `x` are known to be.
inline std::optional<double> uniform_number(Value x) {
  if (!behind_views(x).node().is_constant) return std::nullopt;
  x = simplest(x);
  if (!is_known(x) || x.rank() > 0) return std::nullopt;
  return get_element(x.node().as<prim::Constant>()->tensor, 0).to_double();
}

/// The least or the greatest element of a constant. It is NaN if any is, or if they aren't known.
inline double extreme(Value x, ScalarOp op) {
  return uniform_number(reduce(x, op, sequence(0, x.rank()))).value_or(NAN);
}

inline double largest_magnitude(Value x) { return extreme(abs(x), ScalarOp::Max); }

}  // namespace ingot::fixed_point
