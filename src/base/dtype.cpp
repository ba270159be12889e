#include "ingot/dtype.hpp"

#include <array>

namespace ingot {
namespace {

struct Row {
  DType type;
  std::string_view short_name;
  std::string_view long_name;
  uint8_t code;
  uint8_t bits;
};

constexpr auto kRows = std::to_array<Row>({
    {DType::Bool, "i1", "bool", INGOT_BOOL, 8},
    {DType::I8, "i8", "int8", INGOT_INT, 8},
    {DType::I16, "i16", "int16", INGOT_INT, 16},
    {DType::I32, "i32", "int32", INGOT_INT, 32},
    {DType::I64, "i64", "int64", INGOT_INT, 64},
    {DType::U8, "ui8", "uint8", INGOT_UINT, 8},
    {DType::U16, "ui16", "uint16", INGOT_UINT, 16},
    {DType::U32, "ui32", "uint32", INGOT_UINT, 32},
    {DType::U64, "ui64", "uint64", INGOT_UINT, 64},
    {DType::F16, "f16", "float16", INGOT_FLOAT, 16},
    {DType::BF16, "bf16", "bfloat16", INGOT_BFLOAT, 16},
    {DType::F32, "f32", "float32", INGOT_FLOAT, 32},
    {DType::F64, "f64", "float64", INGOT_FLOAT, 64},
    {DType::F8E4M3FN, "f8E4M3FN", "float8_e4m3fn", INGOT_FLOAT8_E4M3FN, 8},
    {DType::F8E4M3FNUZ, "f8E4M3FNUZ", "float8_e4m3fnuz", INGOT_FLOAT8_E4M3FNUZ, 8},
    {DType::F8E4M3B11FNUZ, "f8E4M3B11FNUZ", "float8_e4m3b11fnuz", INGOT_FLOAT8_E4M3B11FNUZ, 8},
    {DType::F8E5M2, "f8E5M2", "float8_e5m2", INGOT_FLOAT8_E5M2, 8},
    {DType::F8E5M2FNUZ, "f8E5M2FNUZ", "float8_e5m2fnuz", INGOT_FLOAT8_E5M2FNUZ, 8},
    {DType::F8E8M0FNU, "f8E8M0FNU", "float8_e8m0fnu", INGOT_FLOAT8_E8M0FNU, 8},
    {DType::F4E2M1FN, "f4E2M1FN", "float4_e2m1fn", INGOT_FLOAT4_E2M1FN, 4},
    {DType::I4, "i4", "int4", INGOT_INT, 4},
    {DType::U4, "ui4", "uint4", INGOT_UINT, 4},
    {DType::I2, "i2", "int2", INGOT_INT, 2},
    {DType::U2, "ui2", "uint2", INGOT_UINT, 2},
    {DType::C64, "complex<f32>", "complex64", INGOT_COMPLEX, 64},
    {DType::C128, "complex<f64>", "complex128", INGOT_COMPLEX, 128},
});

constexpr auto kTypes = [] {
  std::array<DType, static_cast<size_t>(DType::C64)> types{};
  for (size_t i = 0; i < types.size(); ++i) types[i] = kRows[i].type;
  return types;
}();

const Row& row(DType type) { return kRows[static_cast<size_t>(type)]; }

}  // namespace

std::span<const DType> all_dtypes() { return kTypes; }
std::string_view short_name(DType type) { return row(type).short_name; }
std::string_view long_name(DType type) { return row(type).long_name; }
size_t size_of(DType type) { return (row(type).bits + 7) / 8; }
int bit_width(DType type) { return type == DType::Bool ? 1 : row(type).bits; }
bool is_signed_integer(DType type) { return row(type).code == INGOT_INT; }
bool is_integer(DType type) { return is_signed_integer(type) || row(type).code == INGOT_UINT; }
bool is_complex(DType type) { return row(type).code == INGOT_COMPLEX; }
bool is_float(DType type) { return !is_integer(type) && !is_complex(type) && type != DType::Bool; }
IngotDType to_abi(DType type) { return {row(type).code, row(type).bits, 1}; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (const Row& row : kRows) {
    if (name == row.short_name || name == row.long_name) return row.type;
  }
  return std::nullopt;
}

std::optional<DType> from_abi(IngotDType type) {
  for (const Row& row : kRows) {
    if (type.code == row.code && type.bits == row.bits && type.lanes == 1) return row.type;
  }
  return std::nullopt;
}

}  // namespace ingot
