#include "rewrite/weights/grouped_products.hpp"

#include <numeric>

#include "base/narrow_float.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/quantized/grouped_product.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/swap.hpp"
#include "rewrite/weights/grouped_panels.hpp"
#include "rewrite/widening.hpp"

namespace ingot {
namespace {

constexpr int kBytesInDot = 4;
constexpr int64_t kBytesInGpuLoad = 16;
/// For so many rows of floats, a GPU does better to widen the weights, and multiply tiles.
constexpr int kManyRowsOnGpu = 32;

/// The weights of a product's right operand [k, n], if their groups run along k and have a kernel.
std::optional<BlockWeights> grouped_weights(Value rhs) {
  if (rhs.rank() != 2 || !block_weights_of(behind_views(rhs))) return std::nullopt;
  const std::optional<BlockWeights> weights = block_weights_of(transpose(rhs, {1, 0}));
  const auto is_known = [](const Sym& size) { return size.constant().value_or(0) > 0; };
  return weights && has_grouped_kernel(weights->format.group_size) &&
                 std::ranges::all_of(joined(rhs.shape(), weights->codes.shape()), is_known)
             ? weights
             : std::nullopt;
}

/// On a GPU, a model of halves rounds its weights to that type. Their own kernel needn't.
Value before_rounding(Value x) {
  const Node& node = x.node();
  if (const auto* outer = node.as<prim::View>(); outer && !outer->fill)
    return view(before_rounding(node.operands[0]), outer->shape,
                [&](const Index&) { return outer->index; });
  const bool converts = node.as<prim::Map>() && (is_half(x.dtype()) || x.dtype() == DType::F32) &&
                        x == cast(node.operands[0], x.dtype());
  return converts ? before_rounding(node.operands[0]) : x;
}

/// The elements of each group as [field, byte], which is where their codes lie. Reordering the rows
/// lets one kernel take the bytes of any format as they are.
Value by_field(Value groups, const BlockFormat& format) {
  const Shape outer = part(groups.shape(), 0, groups.rank() - 1);
  const Sym fields = format.codes_in_byte();
  const Sym bytes = format.group_size / format.codes_in_byte();
  return format.order == BlockFormat::Order::Planar
             ? reshape(groups, joined(outer, Shape{fields, bytes}))
             : move_axis(reshape(groups, joined(outer, Shape{bytes, fields})), -1, -2);
}

/// The operands from kRows to kRowSums.
Values float_rows(Value groups, const BlockFormat& format) {
  const Value unused =
      full(groups.graph(), part(groups.shape(), 0, groups.rank() - 1), {DType::F32, 0});
  return {reshape(by_field(groups, format), groups.shape()), unused, unused, unused};
}

/// Whether the kernel can sum whole superblocks, of which each of so many groups of a row has one
/// scale. Their sums must fit in an int32.
bool scales_superblocks(const BlockFormat& format, const Sym& groups, int run) {
  using enum BlockFormat::Offset;
  constexpr int64_t kLargestSuperblock = 256;
  return run == format.groups_in_superblock && run % 2 == 0 && groups % run == 0 &&
         format.elements_in_block() <= kLargestSuperblock &&
         (format.offset == None || format.offset == Minimum);
}

/// The operands from kRows to kRowSums, for rows `x` that are rounded in runs of so many groups.
/// The kernel's codes exceed the weights' integers by `excess`.
Values integer_rows(Value x, int run, const BlockFormat& format, DType type, int excess) {
  const Value groups = in_groups(x, format.group_size);
  const Value of_runs = stored(byte_scales(in_groups(x, run * format.group_size)));
  const auto of_groups = [&](Value each) {
    return view(each, part(groups.shape(), 0, x.rank()), [&](Index i) {
      i.back() = i.back() / run;
      return i;
    });
  };
  const Value scales = of_groups(of_runs);
  const Value ordered = format.order == BlockFormat::Order::Planar || format.bits == 8
                            ? groups
                            : by_field(groups, format);
  const Value factors = with_trailing_axes(of_groups(reciprocal_or_zero(of_runs)), ordered.rank());
  const Value integers = stored(
      map({ordered, factors}, [&](const Exprs& e) { return nearest_integer(e[0] * e[1], type); }));
  const Value rows = reshape(integers, groups.shape());
  const Value sums = sum(cast(rows, DType::I32), {-1});
  const auto zeros = [&](DType dtype) { return full(rows.graph(), scales.shape(), {dtype, 0}); };
  const Value starts = excess == 0 ? zeros(DType::I32) : stored(sums * -excess);
  if (scales_superblocks(format, groups.dim(-2), run))
    return {rows, scales, starts, stored(cast(sums, DType::I16))};
  const bool has_offsets = format.offset != BlockFormat::Offset::None;
  return {rows, scales, starts, has_offsets ? stored(cast(sums, DType::F32)) : zeros(DType::F32)};
}

/// A lane takes a word of each plane. Codes get a bit more where the narrowest is less than that.
BlockWeights in_whole_words(BlockWeights weights) {
  if (weights.format.planes().back().bytes % kBytesInDot == 0) return weights;
  const Value codes = weights.single_codes();
  ++weights.format.bits;
  weights.codes = pack_planar(
      weights.format, [&](int64_t first, int64_t count) { return slice(codes, -1, first, count); });
  return weights;
}

/// A GPU's threads each take a group, and read 16 bytes at a time. Those of neighbours then meet.
Value interleave_groups(Value rows) {
  const Sym run = kBytesInGpuLoad / size_of(rows.dtype());
  const Value runs =
      reshape(rows, joined(part(rows.shape(), 0, rows.rank() - 1), Shape{rows.dim(-1) / run, run}));
  return reshape(move_axis(stored(move_axis(runs, -3, -2)), -2, -3), rows.shape());
}

Value multiply_grouped(Value lhs, BlockWeights weights, const GroupedTarget& target) {
  const BlockFormat& format = weights.format;
  BlockFormat planar = format;
  planar.order = BlockFormat::Order::Planar;

  const int in_gpu_load = std::gcd(format.planes().back().bytes, kBytesInGpuLoad);
  const auto* rounding = lhs.node().as<composites::RoundToBytes>();
  if (!rounding || rounding->group_size % format.group_size != 0) {
    // One row needs several vectors to hide the latency of its additions.
    const int width = target.is_gpu ? 1 : (target.vector_registers < 32 ? 3 : 4) * target.lanes;
    Values rows = float_rows(in_groups(lhs, format.group_size), format);
    if (target.is_gpu) rows[kRows] = interleave_groups(rows[kRows]);
    const auto [parts, record] = grouped_panels(weights, target.is_gpu ? in_gpu_load : 1, width);
    return grouped_product({planar, DType::F32, width, record}, joined(rows, parts));
  }

  // A core that multiplies int16 can also multiply bytes, but only where they are small.
  const DType type = target.dot_type == DType::I16 && format.bits < 8 ? DType::U8 : target.dot_type;
  int excess = format.offset == BlockFormat::Offset::None ? format.zero : 0;
  if (type == DType::I8 && format.bits == 8) {
    weights.codes = weights.codes ^ 0x80;
    excess -= 0x80;
  }
  const int width = target.is_gpu ? 1 : 2 * target.lanes;
  const int run = rounding->group_size / format.group_size;
  const Values rows = integer_rows(lhs.node().operands[0], run, format,
                                   type == DType::I16 ? type : DType::I8, excess);
  const auto [parts, record] =
      grouped_panels(weights, target.is_gpu ? in_gpu_load : kBytesInDot / size_of(type), width);
  return grouped_product(
      {planar, type, width, record, scales_superblocks(format, rows[kRows].dim(-2), run)},
      joined(rows, parts));
}

bool is_worth_grouping(Value rows, const GroupedTarget& target) {
  if (rows.node().is_fixed) return false;
  return !target.is_gpu || behind_views(rows).node().as<composites::RoundToBytes>() ||
         !provably_le(kManyRowsOnGpu, product(part(rows.shape(), 0, rows.rank() - 1)));
}

}  // namespace

std::unique_ptr<Graph> use_grouped_products(const Graph& graph, const GroupedTarget& target) {
  const auto multiply = [&](Value lhs, Value rhs, const prim::Contract&) {
    return multiply_grouped(lhs, in_whole_words(*grouped_weights(rhs)), target);
  };
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* contract = node.as<prim::Contract>();
    if (!contract || contract->batch_rank != 0 || contract->reduce_rank != 1 ||
        in[0].dtype() != DType::F32)
      return std::nullopt;
    const bool has_halves = target.is_gpu && before_widening(in[0]) != in[0];
    const Value rhs = has_halves ? before_rounding(in[1]) : in[1];
    if (grouped_weights(rhs) && is_worth_grouping(in[0], target))
      return Values{multiply(in[0], rhs, *contract)};
    if (in[0].rank() == 2 && block_weights_of(behind_views(in[0])) &&
        grouped_weights(transpose(in[0], {1, 0})) &&
        is_worth_grouping(move_axis(in[1], 0, -1), target))
      return Values{with_operands_swapped(in[0], in[1], *contract, multiply)};
    return std::nullopt;
  });
}

}  // namespace ingot
