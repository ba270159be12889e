#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "ingot/abi.h"

namespace ingot {

/// The type of a tensor's elements.
// clang-format off
enum class DType : uint8_t {
  Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64,
  F8E4M3FN, F8E4M3FNUZ, F8E4M3B11FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0FNU, F4E2M1FN, I4, U4, I2, U2,
  C64, C128,
};
// clang-format on

/// All but the complex ones, which only a function's inputs and outputs have.
std::span<const DType> all_dtypes();

/// As the command line spells it: "f32".
std::string_view short_name(DType type);
/// As NumPy and ml_dtypes spell it: "float32".
std::string_view long_name(DType type);
/// Takes either spelling.
std::optional<DType> parse_dtype(std::string_view name);

/// Bytes that an element takes in memory. One of fewer than 8 bits takes the low bits of a byte.
size_t size_of(DType type);
/// Bits that hold an element's value: 1 for Bool.
int bit_width(DType type);
bool is_float(DType type);
/// True for signed and unsigned integers, but not for Bool.
bool is_integer(DType type);
bool is_signed_integer(DType type);
bool is_complex(DType type);

IngotDType to_abi(DType type);
std::optional<DType> from_abi(IngotDType type);

}  // namespace ingot
