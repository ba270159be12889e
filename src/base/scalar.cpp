#include "base/scalar.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "base/check.hpp"
#include "base/narrow_float.hpp"

namespace ingot {

Scalar Scalar::from_bits(DType type, uint64_t bits) {
  Scalar result;
  result.type_ = type;
  result.bits_ = bits & (~uint64_t{0} >> (64 - bit_width(type)));
  return result;
}

Scalar Scalar::lowest(DType type) {
  if (is_narrow_float(type) && narrow_float(type).is_scale()) return from_bits(type, 0);
  if (is_float(type)) return {type, -highest(type).to_double()};
  return from_bits(type, is_signed_integer(type) ? uint64_t{1} << (bit_width(type) - 1) : 0);
}

Scalar Scalar::highest(DType type) {
  if (is_narrow_float(type) && !narrow_float(type).infinity) {
    return from_bits(type, narrow_float(type).largest);
  }
  return is_float(type) ? Scalar(type, HUGE_VAL) : from_bits(type, ~lowest(type).bits());
}

Scalar Scalar::from_double(DType type, double value) {
  if (type == DType::F32)
    return from_bits(type, std::bit_cast<uint32_t>(static_cast<float>(value)));
  if (type == DType::F64) return from_bits(type, std::bit_cast<uint64_t>(value));
  if (is_float(type)) return from_bits(type, narrow_float(type).encode(value));
  if (type == DType::Bool) return from_bits(type, value != 0);
  if (std::isnan(value)) return from_bits(type, 0);
  if (value <= lowest(type).to_double()) return lowest(type);
  if (value >= highest(type).to_double()) return highest(type);
  return from_bits(type, value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value));
}

double Scalar::to_double() const {
  if (type_ == DType::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits_));
  if (type_ == DType::F64) return std::bit_cast<double>(bits_);
  if (is_float(type_)) return narrow_float(type_).decode(bits_);
  return is_signed_integer(type_) ? static_cast<double>(to_int()) : static_cast<double>(bits_);
}

int64_t Scalar::to_int() const {
  if (is_float(type_)) return cast(DType::I64).to_int();
  const int unused = is_signed_integer(type_) ? 64 - bit_width(type_) : 0;
  return static_cast<int64_t>(bits_ << unused) >> unused;
}

Scalar Scalar::cast(DType type) const {
  if (type == type_) return *this;
  if (is_float(type_) || type == DType::F64) return from_double(type, to_double());
  if (type == DType::Bool) return from_bits(type, bits_ != 0);
  if (is_integer(type)) return from_bits(type, to_int());
  // Straight to float: through double, a 64-bit integer would be rounded twice.
  return from_double(
      type, is_signed_integer(type_) ? static_cast<float>(to_int()) : static_cast<float>(bits_));
}

std::string Scalar::str() const {
  if (type_ == DType::F64) return fmt::to_string(to_double());
  if (is_float(type_)) return fmt::to_string(static_cast<float>(to_double()));
  return is_signed_integer(type_) ? fmt::to_string(to_int()) : fmt::to_string(bits_);
}

static_assert(std::endian::native == std::endian::little);

Scalar get_element(const Tensor& tensor, int64_t position) {
  const size_t size = size_of(tensor.dtype());
  uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const char*>(tensor.data()) + position * size, size);
  return Scalar::from_bits(tensor.dtype(), tensor.dtype() == DType::Bool ? bits != 0 : bits);
}

void set_element(const Tensor& tensor, int64_t position, Scalar value) {
  invariant(value.dtype() == tensor.dtype(), "an element has the tensor's type");
  const size_t size = size_of(tensor.dtype());
  const uint64_t bits = value.bits();
  std::memcpy(static_cast<char*>(tensor.data()) + position * size, &bits, size);
}

}  // namespace ingot
