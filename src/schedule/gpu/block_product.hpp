// A product of two matrices in shared memory, whose sums stay in the registers of a block's
// threads.
#pragma once

#include <functional>

#include "loops/builder.hpp"
#include "schedule/long_sums.hpp"
#include "target/core.hpp"

namespace ingot::schedule {

/// A grid of warps, each of which holds a grid of tiles of 16 by 8 sums.
struct BlockShape {
  int warp_rows;
  int warp_columns;
  int row_tiles;
  int column_tiles;

  int rows() const { return warp_rows * row_tiles * 16; }
  int columns() const { return warp_columns * column_tiles * 8; }
  int threads() const { return warp_rows * warp_columns * 32; }
  /// The sums that `BlockProduct::finish` needs room for.
  int staged_sums() const { return warp_rows * 16 * staged_pitch(); }
  int staged_pitch() const { return columns() + 8; }
};

/// Elements from one row of an operand to the next, so that rows start in different banks.
int shared_pitch(DType dtype, int depth);

/// The threads hold their sums as tensor cores do, whether those multiply or not.
class BlockProduct {
 public:
  BlockProduct(loops::Builder& b, const Core& core, BlockShape shape, DType operand_type,
               DType sum_type);

  /// What to store in shared memory for an element of an operand.
  loops::Register as_operand(loops::Register x) const;

  /// Adds lhs[row, k] * rhs[column, k] for each k below `depth`, which fills whole 32 bytes.
  void add(loops::BufferId lhs, loops::BufferId rhs, int depth) const;

  /// For this thread's sums, in the order of `for_each_sum`.
  LongSums long_sums(const Sym& depth) const;

  using Visit = std::function<void(const Sym& row, const Sym& column, const loops::Address& sum)>;
  /// Those of this thread.
  void for_each_sum(const Visit& visit) const;

  /// Visits each sum in some thread, so that neighbours get neighbouring columns. `visit` is
  /// emitted once.
  void finish(loops::BufferId staged, const Visit& visit) const;

 private:
  Sym first_row_of_warp() const;
  Sym first_column_of_warp() const;
  void add_one_by_one(loops::BufferId lhs, loops::BufferId rhs, int depth) const;

  loops::Builder& b_;
  BlockShape shape_;
  DType operand_type_;
  DType sum_type_;
  bool uses_tensor_cores_;
  Sym thread_;
  loops::BufferId sums_;
};

}  // namespace ingot::schedule
