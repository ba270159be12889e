// Static quantisation: a float graph whose layers pass bytes to one another.
#pragma once

#include <cmath>
#include <functional>
#include <memory>
#include <unordered_map>

#include "graph/graph.hpp"

namespace ingot::fixed_point {

/// The least and the greatest element that a value has had, or 0 if that is further out.
struct Range {
  float low = 0;
  float high = 0;

  /// After a NaN, it has no end.
  void include(float least, float greatest) {
    low = std::min(low, least);
    high = std::isnan(greatest) ? INFINITY : std::max(high, greatest);
  }
};
using Ranges = std::unordered_map<Value, Range>;

/// Those whose ranges the next function may need.
Values values_to_measure(const Graph& graph);

/// Gets each matmul and convolution of the old graph, and whether it now multiplies bytes.
using OnProduct = std::function<void(const Node&, bool is_quantized)>;

/// Inputs and outputs stay floats, and so does what has no integer form, such as a user's operator.
std::unique_ptr<Graph> quantize_graph(const Graph& graph, const Ranges& ranges,
                                      const OnProduct& on_product);

}  // namespace ingot::fixed_point
