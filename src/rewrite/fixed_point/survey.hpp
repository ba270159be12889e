#pragma once

#include <unordered_set>

#include "rewrite/fixed_point/quantize_graph.hpp"

namespace ingot::fixed_point {

/// What the uses and the ranges of a float graph's values say about rounding them to bytes.
class Survey {
 public:
  Survey(const Graph& graph, const Ranges& ranges);

  /// One grid of bytes would ruin it, so it is rounded only as the operand of a product.
  bool needs_floats(Value x) const { return needs_floats_.contains(behind_views(x)); }
  /// It has several uses, and a later product depends on it.
  bool is_shared_by_layers(Value x) const {
    return uses_[x.node().id] > 1 && before_products_.contains(x);
  }
  /// Something other than a map reads it.
  bool is_read_whole(Value x) const { return read_whole_.contains(x); }

 private:
  std::vector<int> uses_;
  std::unordered_set<Value> needs_floats_;
  std::unordered_set<Value> before_products_;
  std::unordered_set<Value> read_whole_;
};

}  // namespace ingot::fixed_point
