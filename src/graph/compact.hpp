#pragma once

#include <algorithm>

#include "base/narrow_float.hpp"
#include "graph/builder.hpp"

namespace ingot {

/// The shape of `x`, with 1 along the axes that it is only broadcast along.
inline Shape compact_shape(Value x) {
  const auto* inner = x.node().as<prim::View>();
  Shape shape = x.shape();
  if (!inner || inner->fill) return shape;
  for (int axis = 0; const Sym& variable : index_variables(x.shape())) {
    const auto moves = [&](const Sym& i) { return depends_on(i, variable); };
    // An axis of at most one element has no variable. If it is empty, its index may be anything.
    if (variable.atom() && std::ranges::none_of(inner->index, moves)) shape[axis] = 1;
    ++axis;
  }
  return shape;
}

/// `x` with that shape. It adds nodes, so `x` must not be of a graph that is being rebuilt.
inline Value compact(Value x) {
  const auto* map = x.node().as<prim::Map>();
  if (map && is_half(x.node().operands[0].dtype()) && x == widen(x.node().operands[0]))
    return widen(compact(x.node().operands[0]));
  const auto* inner = x.node().as<prim::View>();
  if (!inner || inner->fill) return x;
  return view(x.node().operands[0], compact_shape(x), [&](const Index&) { return inner->index; });
}

}  // namespace ingot
