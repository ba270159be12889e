// Storing weights in few bits, with a scale for each group of 32 along a product's sum.
#pragma once

#include <functional>
#include <memory>

#include "graph/graph.hpp"

namespace ingot {

/// Smaller weights are left alone.
inline constexpr int64_t kFewestQuantizedElements = 1024;

struct GroupFormat {
  /// 8 or 4. With 4, sensitive weights get up to 6.
  int bits;
  /// Whether tables that are gathered from are quantised too.
  bool takes_tables;
};

/// Told of each weight that is quantised. `squares` holds the sums of its squared errors and of its
/// squares, and nothing uses it.
using OnQuantized = std::function<void(int64_t old_bytes, int64_t new_bytes, Value squares)>;

/// Puts the weights that are inputs into blocks, and rounds the rows that they multiply to bytes.
/// Weights that are in blocks of so few bits already stay as they are.
std::unique_ptr<Graph> quantize_weights(const Graph& graph, const GroupFormat& format,
                                        const OnQuantized& on_quantized = {});

}  // namespace ingot
