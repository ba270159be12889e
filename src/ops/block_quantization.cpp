#include "ops/block_quantization.hpp"

#include <array>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/quantization.hpp"

namespace ingot {
namespace {

/// Undoes `in_groups`.
Value without_groups(Value x, const Sym& length) {
  return view(x, joined(part(x.shape(), 0, x.rank() - 2), Shape{length}), [&](const Index& i) {
    return joined(part(i, 0, i.size() - 1), Index{i.back() / x.dim(-1), i.back() % x.dim(-1)});
  });
}

BlockWeights from_operands(const BlockFormat& format, const Values& in) {
  return {format, in[0], in[1], in.size() > 2 ? in[2] : Value()};
}

}  // namespace

std::string BlockFormat::str() const {
  const std::array<std::string, 4> offsets{fmt::format("zero {}", zero), "packed zero points",
                                           "float zero points", "minima"};
  return fmt::format("{} bits, {} groups of {}, {} scales, {}", bits,
                     order == Order::Planar ? "planar" : "adjacent", group_size, scale_type,
                     offsets[static_cast<int>(offset)]);
}

BlockWeights BlockWeights::taken(Value positions, int axis) const {
  return {format, take(codes, positions, axis), take(scales, positions, axis),
          offsets ? take(offsets, positions, axis) : offsets};
}

Value BlockWeights::float_offsets() const {
  using enum BlockFormat::Offset;
  if (format.offset == None) return full(scales.graph(), scales.shape(), {DType::F32, 0});
  return cast(
      format.offset == PackedZeroPoint ? unpack(offsets, -1, format.bits, scales.dim(-1)) : offsets,
      DType::F32);
}

Value BlockWeights::single_codes() const {
  if (format.bits == 8) return codes;
  if (format.order == BlockFormat::Order::Adjacent)
    return unpack(codes, -1, format.bits, format.group_size);
  const Value planes = unpack(unsqueeze(codes, {-2}), -2, format.bits, format.codes_in_byte());
  return reshape(planes, joined(scales.shape(), Shape{format.group_size}));
}

Value BlockWeights::reals() const {
  return map({single_codes(), unsqueeze(scales, {-1}), unsqueeze(float_offsets(), {-1})},
             [&](const Exprs& e) {
               return format.weight(cast(e[0], DType::F32), cast(e[1], DType::F32), e[2]);
             });
}

Value dequantize_blocks(const BlockWeights& weights, const Sym& length) {
  const BlockFormat& format = weights.format;
  if (weights.codes.dtype() != DType::U8)
    fail("packed data must be uint8, but is {}", weights.codes.type());
  invariant(weights.scales.dtype() == format.scale_type &&
                weights.codes.dim(-1) * format.codes_in_byte() == format.group_size &&
                !weights.offsets == (format.offset == BlockFormat::Offset::None),
            "weights have the parts that their format names");
  Values operands{weights.codes, weights.scales};
  if (weights.offsets) operands.push_back(weights.offsets);
  return composite(composites::BlockDequantize(format), operands, [&](const Values& in) {
    return Values{without_groups(from_operands(format, in).reals(), length)};
  })[0];
}

std::optional<BlockWeights> block_weights_of(Value x) {
  const auto* call = x.node().as<composites::BlockDequantize>();
  return call ? std::optional(from_operands(call->format, x.node().operands)) : std::nullopt;
}

BlockWeights pack_blocks(Value integers, Value scales, Value zero_points, int64_t group_size) {
  const int bits = bit_width(integers.dtype());
  const BlockFormat format{
      .bits = bits,
      .group_size = group_size,
      .scale_type = scales.dtype(),
      .order = BlockFormat::Order::Planar,
      .offset = zero_points ? BlockFormat::Offset::PackedZeroPoint : BlockFormat::Offset::None,
      .zero = is_signed_integer(integers.dtype()) ? 1 << (bits - 1) : 0};
  const auto packed = [&](Value x, int64_t size) {
    BlockFormat run = format;
    run.group_size = size;
    const Value groups = stored(in_groups(x, size));
    return pack_planar(run, [&](int64_t first, int64_t count) {
      return map(slice(groups, -1, first, count),
                 [&](Expr e) { return cast(cast(e, DType::I16) + format.zero, DType::U8); });
    });
  };
  // A group of one byte has the same order either way.
  return {format, packed(integers, group_size), scales,
          zero_points ? squeeze(packed(zero_points, format.codes_in_byte()), {-1}) : zero_points};
}

Value pack_planar(const BlockFormat& format,
                  const std::function<Value(int64_t first, int64_t count)>& codes) {
  const int64_t count = format.bytes_in_group();
  Value bytes = codes(0, count);
  for (int field = 1; field < format.codes_in_byte(); ++field) {
    bytes = map({bytes, codes(field * count, count)},
                [&](const Exprs& e) { return e[0] | e[1] << (field * format.bits); });
  }
  return bytes;
}

Value round_to_bytes(Value x, int64_t group_size) {
  return composite(composites::RoundToBytes(group_size), {x}, [&](const Values& in) {
    const Value groups = in_groups(in[0], group_size);
    const Value scales = unsqueeze(byte_scales(groups), {-1});
    return Values{without_groups(round(groups * reciprocal_or_zero(scales)) * scales, x.dim(-1))};
  })[0];
}

Value byte_scales(Value groups) { return reduce(abs(groups), ScalarOp::Max, {-1}) / INT8_MAX; }

Value reciprocal_or_zero(Value x) { return where(equal(x, 0), 0, 1 / x); }

Value in_groups(Value x, int64_t group_size) {
  const Sym groups = ceil_div(x.dim(-1), group_size);
  const Shape outer = part(x.shape(), 0, x.rank() - 1);
  const Value padded = view(
      x, joined(outer, Shape{groups * group_size}), [](const Index& i) { return i; },
      Scalar(x.dtype(), 0));
  return reshape(padded, joined(outer, Shape{groups, group_size}));
}

}  // namespace ingot
