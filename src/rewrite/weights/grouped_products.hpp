// Picks the kernel for each product with weights in blocks, whatever their format.
#pragma once

#include <memory>

#include "graph/graph.hpp"

namespace ingot {

/// What the choice needs to know of the target.
struct GroupedTarget {
  /// The left operand's type in its products of narrow integers.
  DType dot_type;
  /// Of float32, in a vector.
  int lanes;
  int vector_registers;
  bool is_gpu;
};

/// The product runs on integers if the graph rounds its rows to bytes, and otherwise in float32.
std::unique_ptr<Graph> use_grouped_products(const Graph& graph, const GroupedTarget& target);

}  // namespace ingot
