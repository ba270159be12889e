#include "schedule/cpu/tile.hpp"

#include <cmath>

#include "base/vectors.hpp"
#include "loops/ir.hpp"

namespace ingot::schedule {
namespace {

/// Each row of a convolution's tile takes an address register.
constexpr int kMostRows = 8;
constexpr int kMostVectors = 7;

// A core of the last ten years.

constexpr double kLoadsInCycle = 2;
constexpr double kMultiplyAddLatency = 4;
constexpr double kLevel2BytesInCycle = 24;
/// Of tiles that are equal on paper, the one that loads less is faster in practice.
constexpr double kCyclesForLoadedByte = 0.005;
constexpr double kCyclesForLoad = 0.1;

/// For one step of the reduction.
double cycles(const Core& core, double rows, double vectors) {
  const double panel_bytes = vectors * core.vector_bytes;
  return std::max({rows * vectors / core.multiply_adds_in_cycle, (rows + vectors) / kLoadsInCycle,
                   kMultiplyAddLatency, panel_bytes / kLevel2BytesInCycle}) +
         (panel_bytes + rows * sizeof(float)) * kCyclesForLoadedByte +
         (rows + vectors) * kCyclesForLoad;
}

}  // namespace

int tallest_tile(const Core& core, int vectors) {
  // Besides the accumulators: a row of the panel, and one broadcast element.
  return std::clamp((core.vector_registers - vectors - 1) / vectors, 1, kMostRows);
}

int tallest_paired_tile(const Core& core, int vectors) {
  // There are also three broadcast elements, and the two sums that are multiplied.
  return std::max((core.vector_registers - 3 * vectors - 5) / vectors, 1);
}

bool suits_matrix_unit(const Core& core, const Node& contraction, const Sym& rows,
                       const Sym& columns) {
  using loops::MatrixProduct;
  const prim::Contract& contract = *contraction.as<prim::Contract>();
  const Value lhs = contraction.operands[0];
  const Sym bytes =
      product(part(lhs.shape(), lhs.rank() - contract.reduce_rank)) * size_of(lhs.dtype());
  return core.has_matrix_unit && contract.widens &&
         (lhs.dtype() == DType::U8 || lhs.dtype() == DType::BF16) &&
         bytes.constant().value_or(0) >= MatrixProduct::kStepBytes &&
         std::min(estimate(rows), estimate(columns)) >= MatrixProduct::kSize / 2;
}

int64_t longest_sum_in_cache(const Core& core) {
  // That is what this gives for the usual cores with AVX2 or AVX-512.
  if (core.is_reproducible) return 768;
  // It holds a panel, the next one that is being fetched, and a block of rows.
  constexpr int64_t kShareOfPanel = 7;
  constexpr int64_t kVectorsInPanel = 3;
  return core.level2_cache_bytes / kShareOfPanel / (kVectorsInPanel * core.vector_bytes) / 64 * 64;
}

int choose_panel_width(const Core& core, const Node& contraction, const Sym& rows,
                       const Sym& columns) {
  const int lanes = core.lanes(contraction.types[0].dtype);
  const double m = std::max<int64_t>(estimate(rows), 1);
  const double n = std::max<int64_t>(estimate(columns), 1);
  int best = 0;
  double best_cycles = HUGE_VAL;
  for (int vectors = 1; vectors <= kMostVectors; ++vectors) {
    const double tiles = std::ceil(m / tallest_tile(core, vectors));
    const double total =
        std::ceil(n / (vectors * lanes)) * tiles * cycles(core, m / tiles, vectors);
    if (total < best_cycles) {
      best = vectors;
      best_cycles = total;
    }
  }
  return best * lanes;
}

}  // namespace ingot::schedule
