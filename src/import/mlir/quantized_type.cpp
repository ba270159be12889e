#include "import/mlir/quantized_type.hpp"

#include <cmath>

#include "base/check.hpp"
#include "base/text.hpp"
#include "import/mlir/elements.hpp"

namespace ingot::mlir {
namespace {

Scalar read_number(Cursor& in, DType type) {
  const char* start = in.place();
  const std::string_view word = in.word("a number");
  try {
    return parse_scalar(word, type);
  } catch (const UserError& error) {
    in.fail_at(start, error.what());
  }
}

int64_t read_stored(Cursor& in, DType storage) {
  const char* start = in.place();
  const int64_t x = read_number(in, DType::I64).to_int();
  if (x < Scalar::lowest(storage).to_int() || x > Scalar::highest(storage).to_int())
    in.fail_at(start, fmt::format("{} doesn't fit in {}", x, storage));
  return x;
}

DType read_storage_type(Cursor& in) {
  const char* start = in.place();
  std::string name(in.word("a type"));
  if (name.starts_with("si")) name.erase(0, 1);
  if (name.starts_with('u') && !name.starts_with("ui")) name.insert(1, "i");
  const std::optional<DType> type = parse_dtype(name);
  if (!type || !is_integer(*type) || bit_width(*type) > 32)
    in.fail_at(start, "a quantised type must store integers of 2, 4, 8, 16 or 32 bits");
  return *type;
}

DType read_expressed_type(Cursor& in) {
  const char* start = in.place();
  const std::optional<DType> type = parse_dtype(in.word("a type"));
  if (!type || !is_float(*type)) in.fail_at(start, "a quantised type must express floats");
  return *type;
}

}  // namespace

void read_quantized_type(Cursor& in, Type& type) {
  in.expect("<");
  const DType storage = read_storage_type(in);
  QuantizedType q{DType::F32, Scalar::lowest(storage).to_int(), Scalar::highest(storage).to_int()};
  if (const char* start = in.place(); in.accept("<")) {
    q.lowest = read_stored(in, storage);
    in.expect(":");
    q.highest = read_stored(in, storage);
    in.expect(">");
    if (q.lowest >= q.highest) in.fail_at(start, "the range of a quantised type must rise");
  }
  in.expect(":");
  q.expressed = read_expressed_type(in);
  if (in.accept(":")) {
    if (in.peek() == '{') in.fail_at(in.place(), "scales for blocks are not supported");
    q.axis = read_number(in, DType::I64).to_int();
  }
  in.expect(",");
  if (q.axis) in.expect("{");
  do {
    const char* start = in.place();
    const double scale = q.scales.emplace_back(read_number(in, DType::F64).to_double());
    if (!std::isfinite(scale) || scale <= 0)
      in.fail_at(start, "a scale must be finite and above 0");
    q.zero_points.push_back(in.accept(":") ? read_stored(in, storage) : 0);
  } while (q.axis && in.accept(","));
  if (q.axis) in.expect("}");
  in.expect(">");
  type.element = storage;
  type.quantized = std::make_shared<const QuantizedType>(std::move(q));
}

}  // namespace ingot::mlir
