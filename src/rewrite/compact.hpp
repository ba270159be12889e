#pragma once

#include "base/narrow_float.hpp"
#include "graph/builder.hpp"

namespace ingot {

/// `x` with a size of 1 along the axes that it is only broadcast along.
inline Value compact(Value x) {
  const auto* map = x.node().as<prim::Map>();
  if (map && is_half(x.node().operands[0].dtype()) && x == widen(x.node().operands[0]))
    return widen(compact(x.node().operands[0]));
  const auto* inner = x.node().as<prim::View>();
  if (!inner || inner->fill) return x;
  Shape shape = x.shape();
  for (int axis = 0; const Sym& variable : index_variables(x.shape())) {
    const auto moves = [&](const Sym& i) { return depends_on(i, variable); };
    // An axis of at most one element has no variable. If it is empty, its index may be anything.
    if (variable.atom() && std::ranges::none_of(inner->index, moves)) shape[axis] = 1;
    ++axis;
  }
  return view(x.node().operands[0], shape, [&](const Index&) { return inner->index; });
}

}  // namespace ingot
