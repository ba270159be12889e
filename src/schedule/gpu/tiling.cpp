#include "schedule/gpu/tiling.hpp"

#include <cmath>

#include "schedule/gpu/tiles.hpp"

namespace ingot::schedule {
namespace {

constexpr BlockShape kForTensorCores[] = {
    {4, 1, 1, 2}, {4, 1, 1, 4},  {4, 1, 1, 8},  {4, 1, 1, 12}, {4, 1, 1, 16}, {8, 1, 1, 4},
    {8, 1, 1, 8}, {8, 1, 1, 12}, {8, 1, 1, 16}, {4, 1, 2, 8},  {4, 1, 2, 12}, {4, 1, 2, 16}};
constexpr BlockShape kForOtherTypes[] = {{1, 4, 1, 1}, {2, 2, 1, 2}, {2, 2, 2, 2},
                                         {2, 2, 2, 4}, {2, 4, 4, 2}, {2, 4, 4, 4}};

constexpr int kMostStages = 8;
constexpr int kRegistersOfMultiprocessor = 1 << 16;
constexpr int kRegistersBesideSums = 56;
/// Addresses then have 64 bits.
constexpr int kRegistersForOpenSizes = 24;

double whole(double count, double size) { return std::ceil(count / size); }

// The times are in cycles of one multiprocessor. They follow from the data sheets of the A100 and
// the H100, and have not been measured.
constexpr double kBytesInCycle = 48;
constexpr double kCyclesToStartBlock = 2000;
constexpr double kCyclesOfBarrier = 100;
constexpr double kLeastCyclesOfSlice = 200;
constexpr double kCyclesToFinishSum = 25;
constexpr double kSumsStoredInCycle = 10;
constexpr double kCyclesToStartKernel = 4500;
/// By all multiprocessors together.
constexpr double kPartsAddedInCycle = 250;

double cycles_to_multiply_slice(const Core& core, const ProductSizes& sizes, BlockShape shape) {
  const double area = shape.rows() * shape.columns();
  if (!uses_tensor_cores(core, sizes.operand_type, sizes.sum_type))
    return area * slice_of(sizes.operand_type) / 96 + 8 * (shape.rows() + shape.columns());
  if (core.has_warpgroups) return area / 28;
  // A warp with more rows uses each fragment that it loads more often.
  return area / (shape.row_tiles > 1 ? 14 : 11);
}

/// Many blocks are limited by the multiprocessor's throughput, and a few by their own latency.
double cycles_of(const Core& core, const ProductSizes& sizes, const Tiling& tiling, double blocks) {
  const BlockShape shape = tiling.shape;
  const double slices = estimate(ceil_div(sizes.depth, slice_of(sizes.operand_type)));
  const double lines = std::min<double>(estimate(sizes.rows), shape.rows()) + shape.columns();
  const double load = lines * loops::Tile::kBytes / kBytesInCycle;
  const double multiply = cycles_to_multiply_slice(core, sizes, shape);
  const double busy =
      slices * std::max(multiply, load) + shape.rows() * shape.columns() / kSumsStoredInCycle;
  const double alone = kCyclesToStartBlock +
                       slices * std::max({multiply + kCyclesOfBarrier, load, kLeastCyclesOfSlice}) +
                       kCyclesToFinishSum * shape.sums_of_thread();
  return std::hypot(blocks * busy, whole(blocks, tiling.resident_blocks) * alone);
}

std::optional<Tiling> tiling_with(const Core& core, const ProductSizes& sizes, BlockShape shape) {
  const bool has_tensor_cores = uses_tensor_cores(core, sizes.operand_type, sizes.sum_type);
  const bool has_totals =
      is_float(sizes.sum_type) && !provably_le(sizes.depth, longest_run(has_tensor_cores));
  const bool is_fixed = (sizes.batch * sizes.rows * sizes.columns * sizes.depth).is_constant();
  const int words_in_sum = (has_totals ? 2 : 1) * std::max<int>(size_of(sizes.sum_type) / 4, 1);
  const int registers = shape.sums_of_thread() * words_in_sum +
                        kRegistersBesideSums * (has_tensor_cores ? 1 : 2) +
                        (is_fixed ? 0 : kRegistersForOpenSizes);
  const int stage_bytes = (shape.rows() + shape.columns()) * loops::Tile::kBytes;
  const int most_stages = std::min(core.shared_bytes / stage_bytes, kMostStages);
  if (most_stages < 2 || registers > 255 || (sizes.has_transposed_rhs && shape.columns() % 64 != 0))
    return std::nullopt;

  const double all_blocks = estimate(sizes.batch) * whole(estimate(sizes.rows), shape.rows()) *
                            whole(estimate(sizes.columns), shape.columns());
  const double blocks = whole(all_blocks, core.multiprocessors);
  const int wanted = std::clamp<int>(kRegistersOfMultiprocessor / (registers * shape.threads()), 1,
                                     blocks > 2 ? 4 : 2);
  // A multiprocessor has room for about two of the largest blocks.
  const int stages_that_fit = 2 * core.shared_bytes / stage_bytes;
  const Sym slices = ceil_div(sizes.depth, slice_of(sizes.operand_type));

  Tiling tiling{shape};
  tiling.stages = std::clamp<int64_t>(range(slices).high, 1,
                                      std::min(std::max(stages_that_fit / wanted, 3), most_stages));
  tiling.resident_blocks = std::clamp(stages_that_fit / tiling.stages, 1, wanted);
  tiling.overlaps = has_tensor_cores && core.has_warpgroups && !has_totals && tiling.stages > 3;
  tiling.cycles = cycles_of(core, sizes, tiling, blocks);
  return tiling;
}

}  // namespace

bool uses_tensor_cores(const Core& core, DType operand_type, DType sum_type) {
  return operand_type != sum_type || (sum_type == DType::F32 && core.rounds_to_tf32);
}

int64_t longest_run(bool uses_tensor_cores) {
  // Operands of at most 11 bits are off by more than such a run loses.
  constexpr int64_t kLongestRunOnTensorCores = 1 << 14;
  return uses_tensor_cores ? kLongestRunOnTensorCores : kLongestRunOfProducts;
}

Tiling choose_tiling(const Core& core, const ProductSizes& sizes) {
  const std::span<const BlockShape> shapes =
      uses_tensor_cores(core, sizes.operand_type, sizes.sum_type)
          ? std::span<const BlockShape>(kForTensorCores)
          : kForOtherTypes;
  std::optional<Tiling> best;
  for (const BlockShape shape : shapes) {
    const std::optional<Tiling> tiling = tiling_with(core, sizes, shape);
    if (tiling && (!best || tiling->cycles < best->cycles)) best = tiling;
  }
  return best.value();
}

double cycles_in_parts(const Core& core, ProductSizes sizes, int parts) {
  const double results = estimate(sizes.batch * sizes.rows * sizes.columns);
  sizes.batch *= parts;
  sizes.depth = sizes.depth / parts;
  const double adding =
      parts == 1 ? 0 : kCyclesToStartKernel + results * parts / kPartsAddedInCycle;
  return choose_tiling(core, sizes).cycles + adding;
}

}  // namespace ingot::schedule
