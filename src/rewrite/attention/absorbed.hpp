#pragma once

#include "graph/graph.hpp"
#include "ops/attention/softmax_product.hpp"

namespace ingot {

/// The product of queries and keys that an attention's scores are computed from, or null.
inline const Node* absorbed_behind(Value scores, int steps_left = 2 * kMostStepsToScores) {
  const Node& node = scores.node();
  if (const auto* contract = node.as<prim::Contract>())
    return contract->is_absorbed() ? &node : nullptr;
  if (steps_left == 0 || (!node.as<prim::Map>() && !node.as<prim::View>())) return nullptr;
  for (const Value& operand : node.operands) {
    if (const Node* found = absorbed_behind(operand, steps_left - 1)) return found;
  }
  return nullptr;
}

}  // namespace ingot
