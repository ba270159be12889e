// Which updates of a scatter can be made at once.
#pragma once

#include <algorithm>

#include "base/shape.hpp"

namespace ingot {

/// Of the updates' axes, which have these variables, those along which they never meet: each alone
/// decides a position in `index`, in which 0 stands for one that comes from data.
inline Axes axes_apart(const Index& index, const Index& variables) {
  Axes apart;
  for (int axis = 0; axis < variables.size(); ++axis) {
    const auto follows_it = [&](const Sym& position) {
      const auto moves = [&](const Sym& x) { return x.atom() && depends_on(position, x); };
      return moves(variables[axis]) && std::ranges::count_if(variables, moves) == 1 &&
             slope(position, variables[axis]).value_or(0).constant().value_or(0) != 0;
    };
    if (std::ranges::any_of(index, follows_it)) apart.push_back(axis);
  }
  return apart;
}

}  // namespace ingot
