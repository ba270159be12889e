#pragma once

#include <concepts>
#include <cstdint>
#include <string>

#include "ingot/dtype.hpp"
#include "ingot/tensor.hpp"

namespace ingot {

/// One element of any type, held as its bits.
///
/// Conversions are those of the `cast` operation: to a float rounds to nearest even, a float to an
/// integer truncates and saturates (NaN gives 0), an integer to an integer wraps, and to Bool
/// compares with zero.
class Scalar {
 public:
  Scalar() = default;

  template <std::floating_point T>
  Scalar(DType type, T value) : Scalar(from_double(type, value)) {}
  template <std::integral T>
  Scalar(DType type, T value)
      : Scalar(from_bits(std::is_signed_v<T> ? DType::I64 : DType::U64, value).cast(type)) {}

  static Scalar from_bits(DType type, uint64_t bits);
  /// The extremes of a type. They are infinite if it has infinities.
  static Scalar lowest(DType type);
  static Scalar highest(DType type);

  DType dtype() const { return type_; }
  uint64_t bits() const { return bits_; }
  double to_double() const;
  /// As `cast(DType::I64)`.
  int64_t to_int() const;
  Scalar cast(DType type) const;

  /// The shortest text that reads back as the same value.
  std::string str() const;

  /// Compares bits: NaN equals itself, and the two zeros differ.
  bool operator==(const Scalar&) const = default;

 private:
  static Scalar from_double(DType type, double value);

  DType type_ = DType::F32;
  uint64_t bits_ = 0;
};

/// Elements by their row-major position.
Scalar get_element(const Tensor& tensor, int64_t position);
void set_element(const Tensor& tensor, int64_t position, Scalar value);

}  // namespace ingot
