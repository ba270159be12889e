// What a product on a CPU does with a tile of its sums.
#pragma once

#include <functional>

#include "schedule/work.hpp"

namespace ingot::schedule {

/// The axes of a matmul's stage that its rows run along.
std::vector<Axis> row_axes(const Job& job);

class TileEpilogue {
 public:
  /// A tile has at most `tallest` rows of `width` columns, which are along the stage's last axis.
  /// `has_float_sums` is false for sums of integers.
  TileEpilogue(const Job& job, std::vector<Axis> rows, int tallest, int width,
               bool has_float_sums = true);

  Point at_row(const Point& point, const Sym& row) const;

  /// A long epilogue is a chain of dependent instructions, and two vectors leave the core waiting.
  int rows_together() const { return rows_together_; }

  /// A tile touches a line or two in each of several rows, a pattern that hardware doesn't predict.
  void prefetch_row(loops::Builder& b, const Point& row, const Sym& first_column) const;
  void prefetch(loops::Builder& b, const Point& point, const Sym& first_row, const Sym& height,
                const Sym& first_column) const;

  /// Finishes one row of a whole panel from registers.
  void finish_row(loops::Builder& b, const Point& row, const Sym& first_column,
                  const std::function<loops::Register(int vector)>& sum) const;
  /// Finishes a tile whose sums lie in a buffer, row after row.
  void finish(loops::Builder& b, const Point& point, const Sym& first_row, const Sym& height,
              const Sym& first_column, loops::BufferId sums) const;

 private:
  std::vector<loops::Instance> vectors_of_row(
      const Point& row, const Sym& first_column,
      const std::function<loops::Register(int vector)>& sum) const;
  void for_each_row(loops::Builder& b, const Point& point, const Sym& first_row, const Sym& height,
                    const std::function<void(const Point&, const Sym& row)>& body) const;

  const loops::Formula& finish_;
  std::vector<Axis> rows_;
  Axis columns_;
  Sym row_count_;
  int lanes_;
  int tallest_;
  int width_;
  int rows_together_;
};

}  // namespace ingot::schedule
