#pragma once

#include <string_view>
#include <vector>

#include "graph/graph.hpp"
#include "ingot/tensor.hpp"

namespace ingot {

/// Some nodes of a model, to be written as a model of their own.
struct Excerpt {
  struct Port {
    std::string_view name;
    /// Sizes that are the same expression get the same name.
    TensorType type;
  };

  /// Ascending positions in the order in which the nodes run.
  std::vector<int> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<NamedTensor> initializers;
};

}  // namespace ingot
