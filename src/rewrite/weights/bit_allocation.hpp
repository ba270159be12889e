// Which weights get more than 4 bits.
#pragma once

#include <cstdint>
#include <vector>

namespace ingot {

struct WeightUse {
  int64_t elements;
  /// It is a table too, as a tied embedding is, or the model's last matrix. Its errors reach the
  /// outputs undamped.
  bool is_exposed = false;
};

/// Exposed weights come first, and then those so small that their bits cost little, such as the
/// projections of shared keys. With their scales, all take at most 5.4 bits a weight on average.
std::vector<int> allocate_bits(const std::vector<WeightUse>& weights);

}  // namespace ingot
