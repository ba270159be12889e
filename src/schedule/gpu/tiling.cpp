#include "schedule/gpu/tiling.hpp"

#include <cmath>

#include "schedule/gpu/tiles.hpp"

namespace ingot::schedule {
namespace {

constexpr BlockShape kForTensorCores[] = {
    {4, 1, 1, 2},  {4, 1, 1, 4}, {4, 1, 1, 8},  {4, 1, 1, 12}, {4, 1, 1, 16},
    {8, 1, 1, 4},  {8, 1, 1, 8}, {8, 1, 1, 12}, {8, 1, 1, 16}, {8, 1, 1, 24},
    {8, 1, 1, 32}, {4, 1, 2, 8}, {4, 1, 2, 12}, {4, 1, 2, 16}};
constexpr BlockShape kForOtherTypes[] = {{1, 4, 1, 1}, {2, 2, 1, 2}, {2, 2, 2, 2},
                                         {2, 2, 2, 4}, {2, 4, 4, 2}, {2, 4, 4, 4}};

constexpr int kMostStages = 12;
constexpr int kMostResidentBlocks = 4;
/// The driver keeps so much shared memory for each block.
constexpr int kReservedBytes = 1 << 10;
constexpr int kRegistersOfMultiprocessor = 1 << 16;
constexpr int kRegistersBesideSums = 56;
/// Addresses then have 64 bits.
constexpr int kRegistersForOpenSizes = 24;

double whole(double count, double size) { return std::ceil(count / size); }

// The times are in cycles of one multiprocessor. They are fitted to about 250 tilings of 18 float16
// products and convolutions on an H100, which they predict to within 12%. The rates without `wgmma`
// follow from the A100's data sheet.
constexpr double kBytesInCycle = 55;
constexpr double kCyclesToStartBlock = 350;
constexpr double kCyclesOfBarrier = 130;
constexpr double kLatencyOfCopy = 1030;
constexpr double kCyclesToFinishSum = 12;
constexpr double kSumsStoredInCycle = 4.8;
constexpr double kCyclesToStartKernel = 3200;
/// By all multiprocessors together.
constexpr double kPartsAddedInCycle = 1100;

double cycles_to_multiply_slice(const Core& core, const ProductSizes& sizes, BlockShape shape) {
  const double area = shape.rows() * shape.columns();
  if (!uses_tensor_cores(core, sizes.operand_type, sizes.sum_type))
    return area * slice_of(sizes.operand_type) / 96 + 8 * (shape.rows() + shape.columns());
  if (core.has_warpgroups) return area / 40;
  // A warp with more rows uses each fragment that it loads more often.
  return area / (shape.row_tiles > 1 ? 14 : 11);
}

/// Many blocks are limited by the multiprocessor's throughput, and a few by their own latency.
double cycles_of(const Core& core, const ProductSizes& sizes, const Tiling& tiling, double blocks) {
  const BlockShape shape = tiling.shape;
  const double slices = estimate(ceil_div(sizes.depth, slice_of(sizes.operand_type)));
  const double lines = std::min<double>(estimate(sizes.rows), shape.rows()) + shape.columns();
  const double load = lines * loops::Tile::kBytes / kBytesInCycle;
  const double work = std::max(cycles_to_multiply_slice(core, sizes, shape), load);
  const double busy = slices * work + shape.rows() * shape.columns() / kSumsStoredInCycle;
  const double of_slice = std::max(work + kCyclesOfBarrier / (tiling.overlaps ? 2 : 1),
                                   kLatencyOfCopy / tiling.slices_ahead);
  const double alone =
      kCyclesToStartBlock + slices * of_slice + kCyclesToFinishSum * shape.sums_of_thread();
  return std::hypot(blocks * busy, whole(blocks, tiling.resident_blocks) * alone);
}

/// With as many stages as fit, if there is room for so many blocks in a multiprocessor.
std::optional<Tiling> tiling_with(const Core& core, const ProductSizes& sizes, BlockShape shape,
                                  int resident_blocks) {
  const bool has_tensor_cores = uses_tensor_cores(core, sizes.operand_type, sizes.sum_type);
  const bool has_totals =
      is_float(sizes.sum_type) && !provably_le(sizes.depth, longest_run(has_tensor_cores));
  const bool is_fixed = (sizes.batch * sizes.rows * sizes.columns * sizes.depth).is_constant();
  const int words_in_sum = (has_totals ? 2 : 1) * std::max<int>(size_of(sizes.sum_type) / 4, 1);
  const int registers = shape.sums_of_thread() * words_in_sum +
                        kRegistersBesideSums * (has_tensor_cores ? 1 : 2) +
                        (is_fixed ? 0 : kRegistersForOpenSizes);
  const int room =
      std::min(core.shared_bytes, core.all_shared_bytes / resident_blocks - kReservedBytes);
  const int stages_that_fit = room / ((shape.rows() + shape.columns()) * loops::Tile::kBytes);
  const double all_blocks = estimate(sizes.batch) * whole(estimate(sizes.rows), shape.rows()) *
                            whole(estimate(sizes.columns), shape.columns());
  const double blocks = whole(all_blocks, core.multiprocessors);
  // A block that is alone must hide its own copies.
  if (stages_that_fit < (resident_blocks > 1 ? 2 : 3) || resident_blocks > std::max(blocks, 2.0) ||
      registers > std::min(kRegistersOfMultiprocessor / (resident_blocks * shape.threads()), 255) ||
      (sizes.has_transposed_rhs && shape.columns() % 64 != 0))
    return std::nullopt;

  const Sym slices = ceil_div(sizes.depth, slice_of(sizes.operand_type));
  Tiling tiling{shape};
  tiling.resident_blocks = resident_blocks;
  tiling.stages =
      std::clamp<int64_t>(range(slices).high, 1, std::min(stages_that_fit, kMostStages));
  tiling.overlaps = has_tensor_cores && core.has_warpgroups && !has_totals && tiling.stages > 3;
  // A stage is filled again only after a barrier that all threads reach with its product done.
  tiling.slices_ahead =
      tiling.stages - (provably_le(slices, tiling.stages) ? 0 : 1 + tiling.overlaps);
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
    // Of two that are as quick, the smaller leaves room for the next kernel to start.
    for (int resident = kMostResidentBlocks; resident > 0; --resident) {
      const std::optional<Tiling> tiling = tiling_with(core, sizes, shape, resident);
      if (tiling && (!best || tiling->cycles < best->cycles)) best = tiling;
    }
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
