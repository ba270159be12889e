// A copy in which a few neighbours along one axis lie together, as in the layout called NCHW16c.
#pragma once

#include <numeric>

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

/// The most elements that divide `size`, up to a cache line of floats.
inline int64_t block_size_for(const Sym& size) { return std::gcd(size.constant().value_or(1), 16); }

/// `x`, read from a copy [the first `kept` axes..., block, the other axes..., place in the block].
/// A walk along the other axes then reads whole cache lines, one after another.
inline Value stored_in_blocks(Value x, int axis, int kept = 0) {
  const int64_t block = block_size_for(x.dim(axis));
  const Value moved = move_axis(x, axis, kept);
  Shape shape = joined(moved.shape(), Shape{block});
  shape[kept] = shape[kept] / block;
  const Value copy = stored(view(moved, shape, [&](Index i) {
    i[kept] = i[kept] * block + i.back();
    return part(i, 0, x.rank());
  }));
  const Value restored = view(copy, moved.shape(), [&](Index i) {
    i.push_back(i[kept] % block);
    i[kept] = i[kept] / block;
    return i;
  });
  return move_axis(restored, kept, axis);
}

}  // namespace ingot
