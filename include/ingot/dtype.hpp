#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "ingot/abi.h"

namespace ingot {

/// The type of a tensor's elements.
enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

std::span<const DType> all_dtypes();

/// As the command line spells it: "f32".
std::string_view short_name(DType type);
/// As NumPy and ml_dtypes spell it: "float32".
std::string_view long_name(DType type);
/// Takes either spelling.
std::optional<DType> parse_dtype(std::string_view name);

/// Bytes that an element takes in memory.
size_t size_of(DType type);
bool is_float(DType type);
/// True for signed and unsigned integers, but not for Bool.
bool is_integer(DType type);
bool is_signed_integer(DType type);

IngotDType to_abi(DType type);
std::optional<DType> from_abi(IngotDType type);

}  // namespace ingot
