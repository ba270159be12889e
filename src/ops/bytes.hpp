// Elements as their little-endian bytes, along a last axis.
#pragma once

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

inline DType unsigned_of_size(int bytes) {
  return bytes == 1 ? DType::U8 : bytes == 2 ? DType::U16 : bytes == 4 ? DType::U32 : DType::U64;
}

/// Adds the axis.
inline Value to_bytes(Value x) {
  const int size = size_of(x.dtype());
  const DType word = unsigned_of_size(size);
  return map({unsqueeze(x, {-1}), cast(iota(x.graph(), {size}, 0), word)},
             [&](const Exprs& e) { return cast(bitcast(e[0], word) >> e[1] * 8, DType::U8); });
}

/// Takes the axis away.
inline Value from_bytes(Value bytes, DType type) {
  const int size = size_of(type);
  const auto byte = [&](int i) { return squeeze(slice(bytes, -1, i, 1), {-1}); };
  return map(transformed(sequence(0, size), byte), [&](const Exprs& e) {
    Expr word = cast(e[0], unsigned_of_size(size));
    for (int i = 1; i < size; ++i) word = word | cast(e[i], word.dtype()) << 8 * i;
    return bitcast(word, type);
  });
}

}  // namespace ingot
