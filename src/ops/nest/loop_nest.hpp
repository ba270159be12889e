// A nest of loops over a box, computed for all its points at once. A user's kernel and MLIR's
// linalg.generic both become a graph this way, and so get the schedules of the usual operators.
#pragma once

#include "graph/builder.hpp"

namespace ingot {

/// A scalar in the loops' body is a Value of rank 0, or with an axis for each loop. That axis has
/// the size 1 if the scalar doesn't depend on the loop's counter. The builder's arithmetic
/// broadcasts such values, so each is computed no more often than it changes.
class LoopNest {
 public:
  LoopNest(Graph& graph, Shape extents)
      : graph_(&graph), extents_(std::move(extents)), counters_(index_variables(extents_)) {}

  const Shape& extents() const { return extents_; }
  /// Indices are in terms of these. That of a loop with one iteration is 0.
  const Index& counters() const { return counters_; }

  /// An int64.
  Value evaluate(const Sym& x) const;
  /// Without `fill`, the caller makes sure that `index` stays inside `data`.
  Value read(Value data, const Index& index, std::optional<Scalar> fill = std::nullopt) const;
  /// Combines `terms` over some loops, whose axes then have the size 1. A sum of products becomes
  /// a matmul or a convolution if it is one. `op` is Add, Mul, Min, Max, And or Or.
  Value reduce(Value terms, ScalarOp op, const Axes& loops) const;
  /// `data` after each iteration has set data[index] to its element, or combined the two by `op`.
  /// The caller makes sure that `index` stays inside.
  Value write(Value data, const Index& index, Value elements,
              std::optional<ScalarOp> op = std::nullopt) const;

  /// The loops whose counters `index` doesn't depend on.
  Axes loops_outside(const Index& index) const;
  /// The least and the greatest value of `x` if no loop is empty, where it is linear in each
  /// counter and its direction is known.
  std::optional<std::pair<Sym, Sym>> bounds_of(const Sym& x) const;

 private:
  Shape extents_without(const Axes& loops) const;

  Graph* graph_;
  Shape extents_;
  Index counters_;
};

/// The number that `x` is filled with, if it is a constant of one element, or views of that.
std::optional<Scalar> filling_of(Value x);
/// Whether `x` is known to be filled with the identity of a reduction.
bool is_identity(Value x, ScalarOp op);

}  // namespace ingot
