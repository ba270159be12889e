// Splitting a layer among the processes of a mesh.
#pragma once

#include "ingot/nn/array.hpp"

namespace ingot::generate {

/// One process's part of an axis.
struct Share {
  /// The parts are whole units, and about equal. If there are too few, each process takes all.
  Share(const Mesh& mesh, int64_t size, int64_t unit);

  /// Of the axis whose elements are each so many of another's.
  Share times(int64_t factor) const;
  /// Of a longer axis, in which this one starts at `offset`.
  Share after(int64_t offset) const;

  int64_t first = 0;
  int64_t count;
  bool is_whole = true;
};

/// Each process's `x`, along a new first axis.
nn::Array stack_of_processes(const nn::Array& x, const Mesh& mesh);

}  // namespace ingot::generate
