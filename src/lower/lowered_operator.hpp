#pragma once

#include "graph/custom_operator.hpp"
#include "lower/graph.hpp"

namespace ingot::lower {

/// A user's operator that can be a part of an artifact, as each that a compile meets is.
class LoweredOperator : public CustomOperator {
 public:
  /// Adds its steps. `tensors` are the node's operands and results, and `step` describes the node.
  virtual void lower(RunBuilder& run, const Core& core, const Node& node, const Addresses& tensors,
                     const loops::Program::Step& step) const = 0;
};

}  // namespace ingot::lower
