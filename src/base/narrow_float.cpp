#include "base/narrow_float.hpp"

#include <algorithm>
#include <cmath>

#include "base/check.hpp"

namespace ingot {
namespace {

/// Subnormals share the scale of the first normal exponent, without its leading one.
int first_exponent(const NarrowFloat& format) { return format.is_scale() ? 0 : 1; }

}  // namespace

double NarrowFloat::decode(uint64_t bits) const {
  const double sign = bits & sign_bit() ? -1 : 1;
  const int magnitude = static_cast<int>(bits & (sign_bit() - 1));
  if (magnitude == infinity) return sign * HUGE_VAL;
  if (magnitude > largest || bits == nan) return NAN;
  const int exponent = std::max(magnitude >> mantissa_bits, first_exponent(*this));
  const int significand = magnitude - ((exponent - 1) << mantissa_bits);
  return sign * std::ldexp(significand, exponent - bias - mantissa_bits);
}

uint64_t NarrowFloat::encode(double value) const {
  if (std::isnan(value) || (is_scale() && value <= 0)) return nan.value_or(0);
  const uint64_t sign = std::signbit(value) ? sign_bit() : 0;
  if (std::isinf(value)) return sign | overflow();
  const int exponent = std::max(value == 0 ? 0 : std::ilogb(value) + bias, first_exponent(*this));
  const auto significand = static_cast<int>(
      std::nearbyint(std::ldexp(std::abs(value), mantissa_bits + bias - exponent)));
  const int magnitude = std::max(((exponent - 1) << mantissa_bits) + significand, 0);
  if (magnitude == 0 && !has_negative_zero()) return 0;
  return sign | std::min<uint64_t>(magnitude, overflow());
}

bool is_narrow_float(DType type) { return is_float(type) && size_of(type) < 4; }

NarrowFloat narrow_float(DType type) {
  switch (type) {
    case DType::F16: return {5, 10, 15, 0x7bff, 0x7e00, 0x7c00};
    case DType::BF16: return {8, 7, 127, 0x7f7f, 0x7fc0, 0x7f80};
    case DType::F8E4M3FN: return {4, 3, 7, 0x7e, 0x7f};
    case DType::F8E4M3FNUZ: return {4, 3, 8, 0x7f, 0x80};
    case DType::F8E4M3B11FNUZ: return {4, 3, 11, 0x7f, 0x80};
    case DType::F8E5M2: return {5, 2, 15, 0x7b, 0x7e, 0x7c};
    case DType::F8E5M2FNUZ: return {5, 2, 16, 0x7f, 0x80};
    case DType::F8E8M0FNU: return {8, 0, 127, 0xfe, 0xff};
    case DType::F4E2M1FN: return {2, 1, 1, 0x7};
    default: bug("not a narrow float");
  }
}

}  // namespace ingot
