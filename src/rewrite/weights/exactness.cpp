#include "rewrite/weights/exactness.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace ingot {
namespace {

/// Float32 multiplies and sums such weights with small integers exactly. Those that were trained,
/// even in 16 bits, span far more than 12 bits.
bool are_small_multiples(std::span<const float> weights, float largest) {
  const double unit = std::min(std::ldexp(1.0, std::ilogb(largest) - kExactBits), 1.0);
  return std::ranges::all_of(weights, [&](double x) { return x / unit == std::round(x / unit); });
}

bool have_one_magnitude(std::span<const float> weights, float largest) {
  return std::ranges::all_of(weights, [&](float x) { return x == 0 || std::abs(x) == largest; });
}

}  // namespace

bool look_exact(std::span<const float> weights) {
  // As integers, magnitudes keep their order, and NaN is the largest.
  int32_t bits = 0;
  for (const float x : weights) bits = std::max(bits, std::bit_cast<int32_t>(x) & INT32_MAX);
  const auto largest = std::bit_cast<float>(bits);
  return !std::isfinite(largest) || have_one_magnitude(weights, largest) ||
         are_small_multiples(weights, largest);
}

}  // namespace ingot
