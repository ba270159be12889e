// Cutting a few long rows into parts, each for a block.
#pragma once

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

/// Whether rows are longer than `longest`, and fewer than `enough`. Where their length is left
/// open, a few more kernels cost short rows far less than their lack would cost long ones, but only
/// if the rows are known to be very few.
inline bool are_few_and_long(const Sym& rows, const Sym& length, int64_t enough, int64_t longest) {
  constexpr int64_t kMostOpenRows = 8;
  return estimate(length) > longest
             ? estimate(rows) < enough
             : !provably_le(length, longest) && provably_le(rows, kMostOpenRows);
}

inline Shape rows_of(Value x) { return part(x.shape(), 0, x.rank() - 1); }

/// The last axis becomes two, of the parts and within one. `fill` completes the last part.
inline Value in_parts_of(int64_t length, Value x, Scalar fill) {
  return view(
      x, joined(rows_of(x), Shape{ceil_div(x.dim(-1), length), length}),
      [&](const Index& i) {
        return joined(part(i, 0, i.size() - 2), Index{i.end()[-2] * length + i.back()});
      },
      fill);
}

/// The first `count` elements of the parts, one after another.
inline Value end_to_end(Value parts, const Sym& count) {
  const Sym& length = parts.dim(-1);
  return view(
      parts, joined(part(parts.shape(), 0, parts.rank() - 2), Shape{count}), [&](const Index& i) {
        return joined(part(i, 0, i.size() - 1), Index{i.back() / length, i.back() % length});
      });
}

}  // namespace ingot
