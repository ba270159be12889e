// A paired product cuts the channels into thirds, and a triple has the same place in each. The
// products of a row's pairs then take whole vectors.
#pragma once

#include <algorithm>
#include <array>

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

/// In words of 32 bits. A tile reads the thirds of all its rows side by side. Unless those lie in
/// different banks and sets of the first-level cache, a Zen 5 loses a tenth or a third of its
/// speed.
inline int64_t padded_third(int64_t taps, int64_t channels) {
  constexpr int kThirdsInTile = 30;
  constexpr int kWordsInLine = 16;
  constexpr int kSets = 64;
  constexpr int kMostInSet = 5;
  constexpr int kMostPadding = 8;
  const auto spreads = [&](int64_t third) {
    std::array<int, kSets> uses{};
    for (int i = 0; i < kThirdsInTile; ++i) ++uses[i * taps * third / kWordsInLine % kSets];
    return third % 2 == 1 && std::ranges::max(uses) <= kMostInSet;
  };
  const int64_t least = (channels + 2) / 3;
  for (int64_t third = least; third <= least + kMostPadding; ++third) {
    if (spreads(third)) return third;
  }
  return least;
}

/// From [rows..., taps..., channels] to a copy [rows..., 3, all taps of a third], padded with
/// zeros.
inline Value in_thirds(Value x, int row_rank, const Sym& third) {
  const Shape rows = part(x.shape(), 0, row_rank);
  const Shape taps = part(x.shape(), row_rank, x.rank() - 1);
  const auto source = [&](const Index& i) {
    return joined(part(i, 0, row_rank), part(i, row_rank + 1, i.size() - 1),
                  Index{i[row_rank] * third + i.back()});
  };
  const Value copy =
      stored(view(x, joined(rows, Shape{3}, taps, Shape{third}), source, Scalar(x.dtype(), 0)));
  return reshape(copy, joined(rows, Shape{3, product(taps) * third}));
}

inline Value third_of(Value thirds, int which) { return slice(thirds, -2, which, 1); }

/// The products l0 * l1 of each row: [rows..., 1, triple].
inline Value pairs_of(Value thirds, DType type) {
  return cast(third_of(thirds, 0), type) * cast(third_of(thirds, 1), type);
}

}  // namespace ingot
