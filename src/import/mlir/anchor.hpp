#pragma once

#include "import/mlir/operators.hpp"

namespace ingot::mlir {

/// A branch or a loop whose results nothing uses is dropped. If it checks something, it gives one
/// more result, a zero, which is bound to a dimension.
class Anchor {
 public:
  explicit Anchor(const Op& op) {
    for (const Region& region : op.syntax().regions) {
      for_each_operation(region, [&](const Operation& x) {
        is_needed_ |=
            x.name == "cf.assert" || x.name.starts_with("check.") || x.name.ends_with(".call");
      });
    }
  }

  Values added_to(Values results, Graph& graph) const {
    if (is_needed_) results.push_back(dim_value(graph, 0));
    return results;
  }
  Values dropped_from(Values results) const {
    if (!is_needed_) return results;
    bind_dim(results.back(), "a zero");
    results.pop_back();
    return results;
  }

 private:
  bool is_needed_ = false;
};

}  // namespace ingot::mlir
