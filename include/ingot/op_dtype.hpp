// The element types of custom operators, on hosts and in firmware. Include <ingot/op.hpp> for them.
#pragma once

#ifndef INGOT_FIRMWARE
#include <type_traits>

#include "abi.h"
#endif

namespace ingot::op {

struct DType {
  IngotDType abi;

  constexpr size_t bytes() const { return (abi.bits + 7u) / 8; }
  constexpr bool operator==(DType other) const {
    return abi.code == other.abi.code && abi.bits == other.abi.bits;
  }
  constexpr bool operator!=(DType other) const { return !(*this == other); }
};

template <typename T>
constexpr DType dtype_of() {
#ifndef INGOT_FIRMWARE
  static_assert(std::is_arithmetic_v<T>, "for other types, use Tensor::bytes()");
#endif
  // A board's toolchain may have no <type_traits>, so the type's values tell its kind.
  const uint8_t code = T(2) == T(1)     ? INGOT_BOOL
                       : T(0.5) != T(0) ? INGOT_FLOAT
                       : T(-1) < T(1)   ? INGOT_INT
                                        : INGOT_UINT;
  return {{code, 8 * sizeof(T), 1}};
}

constexpr DType f16{{INGOT_FLOAT, 16, 1}}, bf16{{INGOT_BFLOAT, 16, 1}};
constexpr DType f32 = dtype_of<float>(), f64 = dtype_of<double>(), boolean = dtype_of<bool>();
constexpr DType i8 = dtype_of<int8_t>(), i16 = dtype_of<int16_t>(), i32 = dtype_of<int32_t>(),
                i64 = dtype_of<int64_t>();
constexpr DType u8 = dtype_of<uint8_t>(), u16 = dtype_of<uint16_t>(), u32 = dtype_of<uint32_t>(),
                u64 = dtype_of<uint64_t>();

}  // namespace ingot::op
