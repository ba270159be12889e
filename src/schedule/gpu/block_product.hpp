// A product of two tiles in shared memory, whose sums stay in the registers of a block's threads.
#pragma once

#include "schedule/gpu/tiles.hpp"
#include "schedule/gpu/tiling.hpp"

namespace ingot::schedule {

/// The threads hold their sums as tensor cores do, whether those multiply or not.
class BlockProduct {
 public:
  /// `run` is that of the right operand's tiles. The sums start from 0.
  BlockProduct(loops::Builder& b, const Core& core, BlockShape shape, DType operand_type,
               DType sum_type, int run);

  /// Starts to add the products of two tiles, of which only the first `depth` may not be 0.
  void add(const Tile& lhs, const Tile& rhs, const Sym& depth) const;
  /// Waits for all of those but the last `pending`.
  void await(int pending = 0) const;

  /// For this thread's sums, row by row.
  LongSums long_sums(const Sym& depth) const;

  /// A thread holds the same columns of a few rows. Four neighbours hold all of a warp's.
  int rows_of_thread() const { return 2 * shape_.row_tiles; }
  int runs_in_row() const { return 2 * shape_.column_tiles / run_; }
  loops::Lanes lanes() const { return loops::Lanes::of(run_); }

  /// Where its rows and runs lie in the block.
  Sym row(const Sym& own_row) const;
  Sym first_column(const Sym& own_run) const;
  loops::Register sums(const Sym& own_row, const Sym& own_run) const;

  /// Gives the point of a run, and which of its lanes exist.
  using Place =
      std::function<loops::Instance(const Sym& own_row, const Sym& own_run, loops::Register sums)>;
  /// Emits a formula for all of this thread's runs.
  void finish(const loops::Formula& formula, const Place& place) const;

 private:
  loops::Address sum(const Sym& own_row, const Sym& own_column) const;
  void add_one_by_one(const Tile& lhs, const Tile& rhs, int chunks) const;

  loops::Builder& b_;
  BlockShape shape_;
  DType operand_type_;
  DType sum_type_;
  int run_;
  bool uses_tensor_cores_;
  Sym thread_;
  loops::BufferId sums_;
};

}  // namespace ingot::schedule
