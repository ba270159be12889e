// A matmul's right operand that lies in an input as the caller left it, by rows or by columns.
#pragma once

#include "schedule/work.hpp"

namespace ingot::schedule {

class UnpackedOperand {
 public:
  explicit UnpackedOperand(const Job& job);

  /// Whether the terms of a column are consecutive, as in a linear layer's weights.
  bool runs_along_depth() const { return runs_along_depth_; }

  /// A whole vector, in the type of the sums. One of `k` and `column` counts the lanes.
  loops::Register load(loops::Builder& b, const Point& batch, const Sym& k, const Sym& column,
                       const loops::Lanes& lanes) const;
  /// The element need not exist.
  void prefetch(loops::Builder& b, const Point& batch, const Sym& k, const Sym& column) const;
  /// Past the last column, that one fills a tile.
  Sym clamped(loops::Builder& b, const Sym& column) const;

  /// The elements of a buffer that `copy_panel` fills.
  Sym panel_size(int width) const;
  /// panel[k * width + i] = operand[k, first_column + i], for the columns that exist.
  void copy_panel(loops::Builder& b, const Point& batch, const Sym& first_column, int width,
                  loops::BufferId panel) const;
  /// Fetches a share of a panel. Over all `tiles`, and each `k` in steps of `steps`, that is all of
  /// it, at an even pace.
  void prefetch_panel(loops::Builder& b, const Point& batch, const Sym& first_column, int width,
                      const Sym& tile, const Sym& tiles, const Sym& k, int steps) const;

 private:
  const loops::Formula& formula_;
  loops::Address address_;
  Axis depth_;
  Axis columns_;
  int lanes_;
  bool runs_along_depth_;
};

}  // namespace ingot::schedule
