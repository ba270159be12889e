// Outputs that take the place of inputs.
#pragma once

#include "lower/graph.hpp"

namespace ingot::lower {

/// Outputs that replace their inputs, but can't be computed there. Each is copied over at the end.
class Replacements {
 public:
  void add(const TensorType& type, const loops::Address& output, const loops::Address& input);
  void copy(RunBuilder& run, const Core& core) const;

 private:
  Graph copies_;
  Addresses outputs_;
  Addresses inputs_;
};

/// Adds the steps of a graph whose outputs are all updates. No input that it changes may overlap
/// another.
void lower_updates(RunBuilder& run, const Graph& graph, const Core& core, const Addresses& inputs);

}  // namespace ingot::lower
