#include "base/narrow_float.hpp"

#include <algorithm>
#include <cmath>

#include "base/check.hpp"

namespace ingot {

double NarrowFloat::decode(uint64_t bits) const {
  const double sign = bits & sign_bit() ? -1 : 1;
  const uint64_t magnitude = bits & (sign_bit() - 1);
  if (magnitude >= infinity()) return magnitude == infinity() ? sign * HUGE_VAL : NAN;
  // Subnormals share the scale of the first exponent, without its leading one.
  const int exponent = std::max(static_cast<int>(magnitude >> mantissa_bits), 1);
  const uint64_t significand = magnitude - (static_cast<uint64_t>(exponent - 1) << mantissa_bits);
  return sign * std::ldexp(significand, exponent - bias() - mantissa_bits);
}

uint64_t NarrowFloat::encode(double value) const {
  if (std::isnan(value)) return nan();
  const uint64_t sign = std::signbit(value) ? sign_bit() : 0;
  if (std::isinf(value)) return sign | infinity();
  const int exponent = std::max(value == 0 ? 1 : std::ilogb(value) + bias(), 1);
  const auto significand = static_cast<uint64_t>(
      std::nearbyint(std::ldexp(std::abs(value), mantissa_bits + bias() - exponent)));
  const uint64_t magnitude = (static_cast<uint64_t>(exponent - 1) << mantissa_bits) + significand;
  return sign | std::min(magnitude, infinity());
}

bool is_narrow_float(DType type) { return is_float(type) && size_of(type) < 4; }

NarrowFloat narrow_float(DType type) {
  switch (type) {
    case DType::F16: return {5, 10};
    case DType::BF16: return {8, 7};
    default: bug("not a narrow float");
  }
}

}  // namespace ingot
