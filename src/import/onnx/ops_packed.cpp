// Operators on codes that are packed into a stream of bits.
#include <bit>
#include <numeric>

#include "graph/control.hpp"
#include "import/onnx/operators.hpp"
#include "ops/quantized/block_quantization.hpp"
#include "ops/quantized/gguf_blocks.hpp"

namespace ingot::onnx {
namespace {

/// So many neighbouring codes are the digits of one number, which takes `bits` bits of the stream.
struct DigitGroup {
  int64_t radix;
  int64_t digits;
  int bits;
  /// What each digit counts for, in a type that holds the number and a word of the stream.
  Value place_values;
};

DigitGroup digit_group(Op& op) {
  if (op.has("bits") == (op.has("radix") || op.has("group_size")))
    fail("it must have either the attribute 'bits', or both 'radix' and 'group_size'");
  if (op.has("bits") && op.positive("bits") > 8) fail("the attribute 'bits' must be from 1 to 8");
  const int64_t radix = op.has("bits") ? 1 << op.integer("bits") : op.integer("radix");
  const int64_t digits = op.has("bits") ? 1 : op.positive("group_size");
  if (radix < 2 || radix > 256) fail("the attribute 'radix' must be from 2 to 256");
  Shape places;
  int64_t limit = 1;
  for (; std::ssize(places) < digits; limit *= radix) {
    if (limit > INT64_MAX / radix) fail("{} to the power of {} doesn't fit int64", radix, digits);
    places.push_back(limit);
  }
  const int bits = std::bit_width<uint64_t>(limit - 1);
  const Value values = shape_value(op.graph(), places);
  return {radix, digits, bits, cast(values, bits > 32 ? DType::U64 : DType::U32)};
}

/// Joins the last axis of `fields`, of `from` bits each, into a stream, low bits first. Cuts that
/// into `count` fields of `to` bits. Past its end the stream is zeros.
Value recut(Value fields, int from, int to, const Sym& count) {
  Shape shape = fields.shape();
  shape.back() = count;
  const int most_pieces = (from - std::gcd(from, to) + to + from - 1) / from;
  Values operands = transformed(sequence(0, most_pieces), [&](int piece) {
    const auto source = [&](Index i) {
      i.back() = i.back() * to / from + piece;
      return i;
    };
    return view(fields, shape, source, Scalar(fields.dtype(), 0));
  });
  operands.push_back(
      iota(fields.graph(), {count}, [&](const Index& i) { return i[0] * to % from; }));
  return map(operands, [&](const Exprs& e) {
    const Expr skipped = cast(e.back(), fields.dtype());
    Expr result = e[0] >> skipped;
    for (int piece = 1; piece < most_pieces; ++piece)
      result = result | e[piece] << (piece * from - skipped);
    return result & ((uint64_t{1} << to) - 1);
  });
}

int word_bits(DType type, std::string_view what) {
  if (type != DType::U8 && type != DType::U32) fail("{} must be u8 or u32, not {}", what, type);
  return bit_width(type);
}

Value byte_input(Op& op) {
  const Value x = op.input(0);
  if (x.dtype() != DType::U8) fail("the input must be uint8, but is {}", x.type());
  return x;
}

Value dequantize_format(Value bytes, std::string_view format, const Shape& shape) {
  std::vector<std::string> known;
  for (const GgufType& type : kGgufTypes) {
    if (!can_dequantize(type) || known.emplace_back(fmt::format("gguf:{}", type.name)) != format)
      continue;
    if (shape.back() % type.elements != 0) {
      fail("the last size of {} must be a multiple of {}, the elements in a block of {}",
           shape_text(shape), type.elements, format);
    }
    Shape rows = shape;
    rows.back() = shape.back() / type.elements * type.bytes;
    return dequantize_gguf(reshape(with_shape(bytes, {product(rows)}, "the packed data"), rows),
                           type);
  }
  fail("the format {} is not supported, only: {}", quote(format), fmt::join(known, ", "));
}

Value pack_op(Op& op) {
  const Value x = byte_input(op);
  const int axis = op.axis(x.rank(), -1);
  const DType type = op.dtype("output_type", DType::U8);
  const int word = word_bits(type, "'output_type'");
  const DigitGroup group = digit_group(op);
  Value numbers = cast(move_axis(x, axis, -1), group.place_values.dtype());
  if (group.digits > 1) numbers = sum(in_groups(numbers, group.digits) * group.place_values, {-1});
  const Sym words = ceil_div(numbers.dim(-1) * group.bits, word);
  return move_axis(cast(recut(numbers, group.bits, word, words), type), -1, axis);
}

Value unpack_op(Op& op) {
  const Value x = op.input(0);
  const int axis = op.axis(x.rank(), -1);
  const int word = word_bits(x.dtype(), "the input");
  const DigitGroup group = digit_group(op);
  const Sym count = bind_dim(with_shape(op.index_input(1), {}, "'count'"), "'count'");
  const Sym groups = ceil_div(count, group.digits);
  op.graph().require_equal(x.dim(axis), ceil_div(groups * group.bits, word),
                           fmt::format("{} words are not what {} codes take", x.dim(axis), count));
  const Value words = cast(move_axis(x, axis, -1), group.place_values.dtype());
  Value codes = recut(words, word, group.bits, groups);
  if (group.digits > 1) {
    const Value digits = unsqueeze(codes, {-1}) / group.place_values % group.radix;
    codes = slice(
        reshape(digits, joined(part(codes.shape(), 0, x.rank() - 1), Shape{groups * group.digits})),
        -1, 0, count);
  }
  return move_axis(cast(codes, DType::U8), -1, axis);
}

Value dequantize_packed_op(Op& op) {
  const Shape shape = to_shape(op.integers("shape"));
  check_rank(shape.size());
  if (shape.empty()) fail("the attribute 'shape' must not be empty");
  for (const Sym& size : shape) op.graph().require_le(0, size, "'shape' has a negative size");
  const DType type = op.dtype("output_dtype", DType::F32);
  if (!is_float(type) || bit_width(type) < 16)
    fail("'output_dtype' must be a float of 16 bits or more, not {}", type);
  op.declare_output(0, type);
  const Value y = dequantize_format(byte_input(op), op.text("format"), shape);
  return is_half(type) && op.scope().context().widens_halves ? y : cast(y, type);
}

}  // namespace

Family packed_operators() {
  return {
      {"DequantizePacked", dequantize_packed_op,
       "The formats with large codebooks, `gguf:iq1_*`, `gguf:iq2_*` and `gguf:iq3_*`, are "
       "refused."},
      {"Pack", pack_op},
      {"Unpack", unpack_op},
  };
}

}  // namespace ingot::onnx
