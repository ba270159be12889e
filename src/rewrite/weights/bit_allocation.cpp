#include "rewrite/weights/bit_allocation.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/vectors.hpp"

namespace ingot {

std::vector<int> allocate_bits(const std::vector<WeightUse>& weights) {
  constexpr int kFewestBits = 4;
  constexpr int kMostBits = 6;
  // The codes and their scales take 4.5.
  constexpr double kSpareBits = 0.89;
  if (weights.empty()) return {};
  std::vector<int64_t> sizes = transformed(weights, std::mem_fn(&WeightUse::elements));
  std::ranges::sort(sizes);
  const int64_t median = sizes[sizes.size() / 2];
  int64_t spare = kSpareBits * std::accumulate(sizes.begin(), sizes.end(), 0.0);

  std::vector<int> bits(weights.size(), kFewestBits);
  for (const bool is_exposed : {true, false}) {
    for (size_t i = 0; i < weights.size(); ++i) {
      const WeightUse& x = weights[i];
      if (x.is_exposed != is_exposed || (!is_exposed && 2 * x.elements > median)) continue;
      for (; bits[i] < kMostBits && spare >= x.elements; spare -= x.elements) ++bits[i];
    }
  }
  return bits;
}

}  // namespace ingot
