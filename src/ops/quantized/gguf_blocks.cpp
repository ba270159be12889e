#include "ops/quantized/gguf_blocks.hpp"

#include <algorithm>
#include <array>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/bytes.hpp"
#include "ops/quantized/block_quantization.hpp"
#include "ops/quantized/quantization.hpp"

namespace ingot {
namespace {

/// Reads the parts of all blocks at once. Each result is a matrix with a row for each block.
class BlockReader {
 public:
  explicit BlockReader(Value blocks) : blocks_(blocks) {}

  Value bytes(int first, int count) const { return slice(blocks_, 1, first, count); }

  Value real(int first) const { return number(first, DType::F16); }
  Value number(int first, DType type) const {
    return unsqueeze(from_bytes(bytes(first, size_of(type)), type), {-1});
  }

  /// The fields of `count` bytes. Each run of bytes gives all its lowest fields, then all the next.
  Value fields(int first, int count, int bits, int run) const {
    const Value runs = reshape(bytes(first, count), {blocks_.dim(0), count / run, 1, run});
    return reshape(unpack(runs, 2, bits, 8 / bits), {blocks_.dim(0), count * 8 / bits});
  }

  /// The leading digits in base 3 of bytes that are fractions of 256, as a single such run.
  Value trits(int first, int count, int digits) const {
    Values planes;
    for (int power = 1; planes.size() < digits; power *= 3) {
      planes.push_back(map(bytes(first, count), [&](Expr e) {
        return cast(cast(e * power, DType::U16) * 3 >> 8, DType::U8);
      }));
    }
    return concat(planes, 1);
  }

 private:
  Value blocks_;
};

/// A weight is (code - zero) * scale, or code * scale + minimum. A block has one scale for each of
/// its groups. If those are integers, it also has a float that multiplies them.
struct BlockParts {
  int bits;
  /// One in each byte, unless they are in planes already.
  Value codes;
  int zero = 0;
  Value scales;
  Value minima = {};
  Value super_scale = {};
  Value super_minimum = {};
  bool is_packed = false;
};

BlockParts packed(BlockParts parts) {
  parts.is_packed = true;
  return parts;
}

/// The codes, with the given zero, of the levels that fields of 4 bits choose.
Value level_codes(Value fields, const std::array<int, 16>& levels, int zero) {
  Tensor table(DType::U8, {16});
  std::ranges::transform(levels, table.elements<uint8_t>().begin(),
                         [&](int level) { return level + zero; });
  return take(constant(fields.graph(), table), cast(fields, DType::I64), 0);
}

constexpr std::array kNonLinearLevels{-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};
/// Twice the values of FLOAT4E2M1.
constexpr std::array kFloat4Levels{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

Value signed_scales(Value low, Value high) { return cast(low | high << 4, DType::I8) - 32; }

/// The fifth bits are a word in the order of the codes. Byte j of a plane takes every fourth from
/// j.
Value planes_of_5_bits(const BlockReader& b, int first) {
  const Value word = b.number(first, DType::U32);
  const Value high = map({word, cast(iota(word.graph(), {4}, 0), DType::U32)}, [](const Exprs& e) {
    Expr bits = e[0] >> e[1] & 0x11111111;
    bits = (bits | bits >> 3) & 0x03030303;
    bits = (bits | bits >> 6) & 0x000f000f;
    return cast(bits | bits >> 12, DType::U8);
  });
  return concat({b.bytes(first + 4, 16), high}, 1);
}

BlockParts q4_0(const BlockReader& b) { return packed({4, b.bytes(2, 16), 8, b.real(0)}); }
BlockParts q5_0(const BlockReader& b) { return packed({5, planes_of_5_bits(b, 2), 16, b.real(0)}); }
BlockParts q8_0(const BlockReader& b) { return packed({8, b.bytes(2, 32) ^ 128, 128, b.real(0)}); }
BlockParts q8_1(const BlockReader& b) { return {8, b.bytes(4, 32) ^ 128, 128, b.real(0)}; }
BlockParts q1_0(const BlockReader& b) { return {2, b.fields(2, 16, 1, 1) * 2, 1, b.real(0)}; }
BlockParts q2_0(const BlockReader& b) { return {2, b.fields(2, 16, 2, 1), 1, b.real(0)}; }
BlockParts tq2_0(const BlockReader& b) { return {2, b.fields(0, 64, 2, 32), 1, b.real(64)}; }

BlockParts q4_1(const BlockReader& b) {
  return packed({4, b.bytes(4, 16), 0, b.real(0), b.real(2)});
}

BlockParts q5_1(const BlockReader& b) {
  return packed({5, planes_of_5_bits(b, 4), 0, b.real(0), b.real(2)});
}

BlockParts tq1_0(const BlockReader& b) {
  return {2, concat({b.trits(0, 32, 5), b.trits(32, 16, 5), b.trits(48, 4, 4)}, 1), 1, b.real(52)};
}

BlockParts q2_k(const BlockReader& b) {
  return {.bits = 2,
          .codes = b.fields(16, 64, 2, 32),
          .scales = cast(b.bytes(0, 16) & 15, DType::I8),
          .minima = cast(b.bytes(0, 16) >> 4, DType::I8),
          .super_scale = b.real(80),
          .super_minimum = -b.real(82)};
}

BlockParts q3_k(const BlockReader& b) {
  return {.bits = 3,
          .codes = b.fields(32, 64, 2, 32) | b.fields(0, 32, 1, 32) << 2,
          .zero = 4,
          .scales = signed_scales(b.fields(96, 8, 4, 8), b.fields(104, 4, 2, 4)),
          .super_scale = b.real(108)};
}

/// Q4_K and Q5_K have eight scales and eight minima of 6 bits. The first four of each have a byte,
/// whose two spare bits are the highest of one of the last four.
BlockParts with_scales_of_6_bits(const BlockReader& b, int bits, Value codes) {
  const auto eight = [](Value own, Value low) {
    return cast(concat({own & 63, low | own >> 6 << 4}, 1), DType::I8);
  };
  return {.bits = bits,
          .codes = codes,
          .scales = eight(b.bytes(4, 4), b.bytes(12, 4) & 15),
          .minima = eight(b.bytes(8, 4), b.bytes(12, 4) >> 4),
          .super_scale = b.real(0),
          .super_minimum = -b.real(2)};
}

BlockParts q4_k(const BlockReader& b) {
  return with_scales_of_6_bits(b, 4, b.fields(16, 128, 4, 32));
}

BlockParts q5_k(const BlockReader& b) {
  return with_scales_of_6_bits(b, 5, b.fields(48, 128, 4, 32) | b.fields(16, 32, 1, 32) << 4);
}

BlockParts q6_k(const BlockReader& b) {
  return {.bits = 6,
          .codes = b.fields(0, 128, 4, 64) | b.fields(128, 64, 2, 32) << 4,
          .zero = 32,
          .scales = bitcast(b.bytes(192, 16), DType::I8),
          .super_scale = b.real(208)};
}

BlockParts q8_k(const BlockReader& b) {
  return {8, b.bytes(4, 256) ^ 128, 128, b.number(0, DType::F32)};
}

BlockParts iq4_nl(const BlockReader& b) {
  return {8, level_codes(b.fields(2, 16, 4, 16), kNonLinearLevels, 128), 128, b.real(0)};
}

BlockParts iq4_xs(const BlockReader& b) {
  return {.bits = 8,
          .codes = level_codes(b.fields(8, 128, 4, 16), kNonLinearLevels, 128),
          .zero = 128,
          .scales = signed_scales(b.fields(4, 4, 4, 1), b.fields(2, 2, 2, 1)),
          .super_scale = b.real(0)};
}

BlockParts mxfp4(const BlockReader& b) {
  // The scale is 2^(byte - 128), of which the two least are subnormal.
  const Value scale = map(cast(b.bytes(0, 1), DType::U32), [](Expr e) {
    return bitcast(where(less(e, 2), (e + 1) << 21, (e - 1) << 23), DType::F32);
  });
  return {5, level_codes(b.fields(1, 16, 4, 16), kFloat4Levels, 16), 16, scale};
}

BlockParts nvfp4(const BlockReader& b) {
  // A scale is half of a FLOAT8E4M3FN whose sign is ignored, and whose positive NaN counts as 0.
  const Value scales = map(cast(b.bytes(0, 4), DType::I32), [](Expr e) {
    const Expr exponent = e >> 3 & 15;
    const Expr steps = where(equal(exponent, 0), e & 7, ((e & 7) + 8) << (exponent - 1));
    return cast(where(equal(e, 127), 0, steps), DType::F32) * 0x1p-10;
  });
  return {5, level_codes(b.fields(4, 32, 4, 8), kFloat4Levels, 16), 16, scales};
}

struct GgufFormat {
  std::string_view name;
  BlockParts (*read)(const BlockReader&);
};

constexpr auto kGgufFormats = std::to_array<GgufFormat>({
    {"q1_0", q1_0},     {"q2_0", q2_0},   {"q4_0", q4_0},   {"q4_1", q4_1},   {"q5_0", q5_0},
    {"q5_1", q5_1},     {"q8_0", q8_0},   {"q8_1", q8_1},   {"q2_k", q2_k},   {"q3_k", q3_k},
    {"q4_k", q4_k},     {"q5_k", q5_k},   {"q6_k", q6_k},   {"q8_k", q8_k},   {"iq4_nl", iq4_nl},
    {"iq4_xs", iq4_xs}, {"tq1_0", tq1_0}, {"tq2_0", tq2_0}, {"mxfp4", mxfp4}, {"nvfp4", nvfp4},
});

/// The blocks as a matrix of so many rows of so many blocks.
BlockWeights block_matrix(const BlockParts& parts, const Sym& rows, const Sym& blocks) {
  const int groups = parts.scales.dim(1).constant_term();
  const BlockFormat format{
      .bits = parts.bits,
      .group_size =
          parts.codes.dim(1).constant_term() * 8 / (parts.is_packed ? parts.bits : 8) / groups,
      .scale_type = (parts.super_scale ? parts.super_scale : parts.scales).dtype(),
      .order = BlockFormat::Order::Planar,
      .offset = parts.minima ? BlockFormat::Offset::Minimum : BlockFormat::Offset::None,
      .zero = parts.zero,
      .groups_in_superblock = parts.super_scale ? groups : 0};
  const auto by_row = [&](Value x) { return x ? reshape(x, {rows, blocks * x.dim(1)}) : x; };
  // This copy reads the file in order, and the others then find their bytes in the cache.
  const Value codes =
      stored(reshape(parts.codes, {rows, blocks * groups, parts.codes.dim(1) / groups}));
  const auto some = [&](int64_t first, int64_t count) { return slice(codes, -1, first, count); };
  return {format,
          parts.is_packed ? codes : pack_planar(format, some),
          by_row(parts.scales),
          by_row(parts.minima),
          by_row(parts.super_scale),
          by_row(parts.super_minimum)};
}

}  // namespace

bool can_dequantize(const GgufType& type) {
  return std::ranges::count(kGgufFormats, type.name, &GgufFormat::name) > 0;
}

Value dequantize_gguf(Value bytes, const GgufType& type) {
  const Shape outer = part(bytes.shape(), 0, bytes.rank() - 1);
  const Sym rows = product(outer);
  const Sym blocks = bytes.dim(-1) / type.bytes;
  const Shape shape = joined(outer, Shape{blocks * type.elements});
  if (rows * blocks == 0) return full(bytes.graph(), shape, Scalar(DType::F32, 0));
  const BlockParts parts = std::ranges::find(kGgufFormats, type.name, &GgufFormat::name)
                               ->read(BlockReader(reshape(bytes, {rows * blocks, type.bytes})));
  return reshape(dequantize_blocks(block_matrix(parts, rows, blocks), shape.back()), shape);
}

}  // namespace ingot
