// What a user asks of a kernel's loops, without changing what they compute.
#pragma once

#include <span>

#include "kernels/definition.hpp"

namespace ingot::kernels {

struct Request {
  enum class Kind : uint8_t { Tile, Reorder, Unroll, Vectorize, Parallel, InOrder, Fuse, Inline };

  Kind kind;
  /// As the user wrote it.
  std::string text;
  /// It concerns the loops whose `position` starts with this.
  std::vector<int> nest;
  /// Of loops, or of the buffers to inline. With none, it concerns all in the nest.
  std::vector<std::string> names;
  /// For each name, the size of a tile or the count of copies.
  std::vector<int64_t> amounts;
};

/// Follows the requests in order. One that could change the result, or that can't be followed, is a
/// UserError.
Definition arrange(Definition kernel, std::span<const Request> requests);

}  // namespace ingot::kernels
