// Storing weights in few bits, with a scale for each group of 32 along a product's sum.
#pragma once

#include <functional>
#include <memory>

#include "graph/graph.hpp"

namespace ingot {

/// Smaller weights are left alone.
inline constexpr int64_t kFewestQuantizedElements = 1024;

struct GroupFormat {
  /// 8 or 4.
  int bits;
  /// The type of bytes that the target multiplies by int8, or int16 if it is to multiply those.
  DType codes;
  int panel_width;
  /// Whether tables that are gathered from are quantised too.
  bool takes_tables;
};

/// Told of each weight that is quantised. `squares` holds the sums of its squared errors and of its
/// squares, and nothing uses it.
using OnQuantized = std::function<void(int64_t old_bytes, int64_t new_bytes, Value squares)>;

/// Takes the products with weights that are inputs. Their other operands are quantised as it runs.
std::unique_ptr<Graph> quantize_weights(const Graph& graph, const GroupFormat& format,
                                        const OnQuantized& on_quantized = {});

}  // namespace ingot
