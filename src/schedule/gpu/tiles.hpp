// Slices of a product's operands in shared memory, and how they get there.
#pragma once

#include "schedule/work.hpp"

namespace ingot::schedule {

/// The elements that a thread moves at once.
inline int chunk_of(DType dtype) { return loops::kChunkBytes / size_of(dtype); }
/// How much of the depth a tile holds.
inline int slice_of(DType dtype) { return loops::Tile::kBytes / size_of(dtype); }

/// A loops::Tile and its shape.
struct Tile : loops::Tile {
  DType dtype;
  int lines;
  /// Tensor cores give a thread two of every 8 columns. The lines of a right operand are ordered so
  /// that it gets runs of so many neighbours instead, and can store each at once.
  int run = 2;

  /// In elements. A transposed one has whole squares.
  int size() const { return (is_transposed ? (lines + 63) / 64 * 64 : lines) * slice_of(dtype); }
  /// One of those that follow it in its buffer.
  Tile operator[](const Sym& position) const;

  /// Of a chunk of a line, unless it is transposed.
  loops::Address place(loops::Builder& b, const Sym& line, const Sym& chunk) const;
  /// The row or the column that a line holds.
  Sym held_by(const Sym& line) const;
};

/// Gives room for `count` tiles like this one, and returns the first.
Tile allocate(loops::Builder& b, Tile tile, int count = 1);

/// Several axes as one.
class FlatAxis {
 public:
  /// Those along which all the expressions move as along one need no division to find.
  FlatAxis(const std::vector<Axis>& axes, const std::vector<Sym>& expressions);

  Sym extent() const { return product(extents_of(axes_)); }
  const Axis& innermost() const { return axes_.back(); }
  /// Zeros for the variables that merging has left without a use.
  const Bindings& unused() const { return unused_; }

  /// `position` is a multiple of the count of lanes. Unless there is one axis, so is the innermost.
  Point at(loops::Builder& b, const Point& point, const Sym& position,
           const loops::Lanes& lanes = {}) const;
  /// The same, but the last position or vector stands for those past the end.
  Point clamped(loops::Builder& b, const Point& point, const Sym& position,
                const loops::Lanes& lanes = {}) const;
  /// Which of those lanes are not past the end. It is one bool for all, if they must agree.
  loops::Register exist(loops::Builder& b, const Sym& position, const loops::Lanes& lanes) const;

 private:
  std::vector<Axis> axes_;
  Bindings unused_;
};

/// An operand as a matrix of lines by depth. A convolution's rows and depth are each several axes.
class TiledOperand {
 public:
  TiledOperand(const Job& job, const loops::Formula& formula, DType dtype,
               const std::vector<Axis>& lines, const std::vector<Axis>& depth);

  DType dtype() const { return dtype_; }
  bool is_transposed() const { return way_ == Way::TransposedChunks; }

  /// One that has no memory yet. It gets runs if it can, of at most `longest_run`.
  Tile tile(int lines, int longest_run = 2) const;

  /// All threads start to fill a tile, with zeros past the depth's end. There must be some depth.
  void copy(loops::Builder& b, const Point& batch, const Tile& tile, const Sym& first_line,
            const Sym& first_k) const;

 private:
  /// From the quickest. Only chunks are copied while the threads go on.
  enum class Way : uint8_t { Chunks, TransposedChunks, Vectors, Elements };

  Way choose_way(const Job& job) const;
  bool lies_in_chunks(const Job& job, const FlatAxis& along) const;
  void copy_chunk(loops::Builder& b, const Point& batch, const Sym& line, const Sym& k,
                  const loops::Address& to) const;
  void compute_chunk(loops::Builder& b, const Point& batch, const Sym& line, const Sym& k,
                     const loops::Address& to) const;

  const loops::Formula& formula_;
  DType dtype_;
  FlatAxis lines_;
  FlatAxis depth_;
  /// Whether neighbouring lines, rather than steps of the depth, are neighbours in memory.
  bool lies_along_lines_;
  Way way_;
};

}  // namespace ingot::schedule
