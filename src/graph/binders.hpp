// Dimensions come from the model's inputs, or from the nodes that bind them as the model runs.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "graph/graph.hpp"

namespace ingot {

/// The dimensions that later nodes know once this one has run.
std::span<const Sym> dims_bound_by(const Node& node);

/// The sizes in a body that give a control node's dimensions their values. `values` stand for the
/// results from `first` on, and may lack the first axis of a stacked one.
Bindings dims_taken_from(const prim::Control& control, const Values& values, int first = 0);

/// Tells from when on a size is known in a graph.
class Binders {
 public:
  explicit Binders(const Graph& graph);

  /// The last node that binds a dimension in the sizes, or null if they are known from the start.
  const Node* last_for(std::span<const Sym> sizes) const;
  const Node* last_for(const Sym& size) const { return last_for({&size, 1}); }

 private:
  std::unordered_map<Sym, const Node*> binders_;
};

/// A graph's requirements, by the node after which they can be checked.
std::unordered_map<const Node*, std::vector<const Requirement*>> requirements_by_binder(
    const Graph& graph);

}  // namespace ingot
