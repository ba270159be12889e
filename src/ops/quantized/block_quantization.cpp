#include "ops/quantized/block_quantization.hpp"

#include <array>
#include <bit>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/quantized/quantization.hpp"

namespace ingot {
namespace {

/// Undoes `in_groups`.
Value without_groups(Value x, const Sym& length) {
  return view(x, joined(part(x.shape(), 0, x.rank() - 2), Shape{length}), [&](const Index& i) {
    return joined(part(i, 0, i.size() - 1), Index{i.back() / x.dim(-1), i.back() % x.dim(-1)});
  });
}

/// The parts that a format has, in the order of the composite's operands.
std::vector<Value BlockWeights::*> parts_of(const BlockFormat& format) {
  const bool has_offsets = format.offset != BlockFormat::Offset::None;
  std::vector parts{&BlockWeights::codes, &BlockWeights::scales};
  if (has_offsets) parts.push_back(&BlockWeights::offsets);
  if (format.groups_in_superblock) parts.push_back(&BlockWeights::super_scales);
  if (format.groups_in_superblock && has_offsets) parts.push_back(&BlockWeights::super_offsets);
  return parts;
}

BlockWeights from_operands(const BlockFormat& format, const Values& in) {
  BlockWeights weights{format};
  for (int i = 0; const auto member : parts_of(format)) weights.*member = in[i++];
  return weights;
}

Values operands_of(const BlockWeights& weights) {
  return transformed(parts_of(weights.format), [&](auto member) { return weights.*member; });
}

/// The groups' scales or offsets in float32, times those of their superblocks if there are any.
Value with_second_level(const BlockFormat& format, Value of_groups, Value of_superblocks) {
  const Value floats = cast(of_groups, DType::F32);
  if (!format.groups_in_superblock) return floats;
  return floats * view(cast(of_superblocks, DType::F32), of_groups.shape(), [&](Index i) {
           i.back() = i.back() / format.groups_in_superblock;
           return i;
         });
}

bool has_its_parts(const BlockWeights& weights) {
  const BlockFormat& format = weights.format;
  const bool has_packed_offsets = format.offset == BlockFormat::Offset::PackedZeroPoint;
  if (!std::ranges::all_of(operands_of(weights), [](Value x) { return static_cast<bool>(x); }) ||
      weights.codes.dim(-1) * 8 != format.group_size * format.bits ||
      format.group_size % format.codes_in_byte() != 0 ||
      (format.planes().size() > 1 &&
       (format.order != BlockFormat::Order::Planar || has_packed_offsets)))
    return false;
  if (!format.groups_in_superblock) return weights.scales.dtype() == format.scale_type;
  return !has_packed_offsets && weights.scales.dtype() == DType::I8 &&
         weights.super_scales.dtype() == format.scale_type &&
         weights.super_scales.dim(-1) ==
             ceil_div(weights.scales.dim(-1), format.groups_in_superblock);
}

}  // namespace

std::vector<BlockFormat::Plane> BlockFormat::planes() const {
  std::vector<Plane> planes;
  for (int done = 0; done < bits; done += planes.back().bits) {
    const int width = std::bit_floor<unsigned>(bits - done);
    planes.push_back({width, done, group_size * done / 8, group_size * width / 8});
  }
  return planes;
}

std::string BlockFormat::str() const {
  const std::array<std::string, 4> offsets{fmt::format("zero {}", zero), "packed zero points",
                                           "float zero points", "minima"};
  const std::string second_level =
      groups_in_superblock ? fmt::format(" for superblocks of {}", groups_in_superblock) : "";
  return fmt::format("{} bits, {} groups of {}, {} scales{}, {}", bits,
                     order == Order::Planar ? "planar" : "adjacent", group_size, scale_type,
                     second_level, offsets[static_cast<int>(offset)]);
}

BlockWeights BlockWeights::taken(Value positions, int axis) const {
  return from_operands(
      format, transformed(operands_of(*this), [&](Value x) { return take(x, positions, axis); }));
}

Value BlockWeights::float_scales() const { return with_second_level(format, scales, super_scales); }

Value BlockWeights::float_offsets() const {
  using enum BlockFormat::Offset;
  if (format.offset == None) return full(scales.graph(), scales.shape(), {DType::F32, 0});
  return with_second_level(
      format,
      format.offset == PackedZeroPoint ? unpack(offsets, -1, format.bits, scales.dim(-1)) : offsets,
      super_offsets);
}

Value BlockWeights::single_codes() const {
  if (format.bits == 8) return codes;
  if (format.order == BlockFormat::Order::Adjacent)
    return unpack(codes, -1, format.bits, format.group_size);
  Value whole;
  for (const BlockFormat::Plane& plane : format.planes()) {
    const Value bytes = unsqueeze(slice(codes, -1, plane.first_byte, plane.bytes), {-2});
    const Value fields = reshape(unpack(bytes, -2, plane.bits, 8 / plane.bits),
                                 joined(scales.shape(), Shape{format.group_size}));
    whole = whole ? map({whole, fields}, [&](const Exprs& e) { return e[0] | e[1] << plane.shift; })
                  : fields;
  }
  return whole;
}

Value BlockWeights::reals() const {
  // A cast within the map lets the scales stay narrow in memory.
  const Value factors = format.groups_in_superblock ? float_scales() : scales;
  return map({single_codes(), unsqueeze(factors, {-1}), unsqueeze(float_offsets(), {-1})},
             [&](const Exprs& e) {
               return format.weight(cast(e[0], DType::F32), cast(e[1], DType::F32), e[2]);
             });
}

Value dequantize_blocks(const BlockWeights& weights, const Sym& length) {
  const BlockFormat& format = weights.format;
  if (weights.codes.dtype() != DType::U8)
    fail("packed data must be uint8, but is {}", weights.codes.type());
  invariant(has_its_parts(weights), "weights have the parts that their format names");
  return composite(composites::BlockDequantize(format), operands_of(weights),
                   [&](const Values& in) {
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
  const Values planes = transformed(format.planes(), [&](const BlockFormat::Plane& plane) {
    const auto field = [&](int which) {
      const Value whole = codes(which * plane.bytes, plane.bytes);
      if (plane.bits == format.bits) return whole;
      return map(whole, [&](Expr e) { return e >> plane.shift & ((1 << plane.bits) - 1); });
    };
    Value bytes = field(0);
    for (int which = 1; which < 8 / plane.bits; ++which) {
      bytes = map({bytes, field(which)},
                  [&](const Exprs& e) { return e[0] | e[1] << (which * plane.bits); });
    }
    return bytes;
  });
  return planes.size() == 1 ? planes[0] : concat(planes, -1);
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
