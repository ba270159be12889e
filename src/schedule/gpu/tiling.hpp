// How a product is cut into blocks, by a model of the time that each way takes.
#pragma once

#include "base/sym.hpp"
#include "target/core.hpp"

namespace ingot::schedule {

/// A grid of warps, each of which holds a grid of tiles of 16 by 8 sums. For tensor cores, the
/// warps make one column, of a multiple of 4.
struct BlockShape {
  int warp_rows;
  int warp_columns;
  int row_tiles;
  int column_tiles;

  int rows() const { return warp_rows * row_tiles * 16; }
  int columns() const { return warp_columns * column_tiles * 8; }
  int threads() const { return warp_rows * warp_columns * 32; }
  int sums_of_thread() const { return 4 * row_tiles * column_tiles; }
};

bool uses_tensor_cores(const Core& core, DType operand_type, DType sum_type);
/// As LongSums takes it.
int64_t longest_run(bool uses_tensor_cores);

struct ProductSizes {
  Sym batch;
  Sym rows;
  Sym columns;
  Sym depth;
  DType operand_type;
  DType sum_type;
  /// Its tiles then have whole squares.
  bool has_transposed_rhs = false;
};

struct Tiling {
  BlockShape shape;
  /// So many slices of the depth are in shared memory, or on their way there.
  int stages;
  /// The copies are so far ahead of the product.
  int slices_ahead;
  /// A slice's product may still run while the next one starts.
  bool overlaps;
  int resident_blocks;
  double cycles;
};

Tiling choose_tiling(const Core& core, const ProductSizes& sizes);

/// About how long a product takes if it is cut along the depth into so many, whose results are then
/// added up.
double cycles_in_parts(const Core& core, ProductSizes sizes, int parts);

}  // namespace ingot::schedule
