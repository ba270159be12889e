#pragma once

#include "graph/custom_operator.hpp"
#include "schedule/lower_graph.hpp"

namespace ingot::schedule {

/// A user's operator that can be a part of an artifact, as each that a compile meets is.
class LoweredOperator : public CustomOperator {
 public:
  /// Adds its steps. `tensors` are the node's operands and results, and `step` describes the node.
  virtual void lower(RunBuilder& run, const Target& target, const Node& node,
                     const Addresses& tensors, const loops::Program::Step& step) const = 0;
};

}  // namespace ingot::schedule
