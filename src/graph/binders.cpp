#include "graph/binders.hpp"

#include "base/vectors.hpp"

namespace ingot {

std::span<const Sym> dims_bound_by(const Node& node) {
  if (const auto* bind = node.as<prim::BindDim>()) return {&bind->dim, 1};
  if (const prim::Control* control = node.control()) return control->bound;
  return {};
}

Bindings dims_taken_from(const prim::Control& control, const Values& values, int first) {
  Bindings bindings;
  for (const Value& value : values) {
    const Shape& shape = control.results[first++].shape;
    for (int axis = 0; const Sym& size : part(shape, shape.size() - value.rank())) {
      if (contains(control.bound, size)) bindings.emplace_back(size, value.dim(axis));
      ++axis;
    }
  }
  return bindings;
}

Binders::Binders(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    for (const Sym& dim : dims_bound_by(node)) binders_[dim] = &node;
  }
}

const Node* Binders::last_for(std::span<const Sym> sizes) const {
  if (binders_.empty()) return nullptr;
  const Node* last = nullptr;
  for (const Sym& size : sizes) {
    for (const Sym& dim : variables(size)) {
      const auto found = binders_.find(dim);
      if (found != binders_.end() && (!last || found->second->id > last->id)) last = found->second;
    }
  }
  return last;
}

std::unordered_map<const Node*, std::vector<const Requirement*>> requirements_by_binder(
    const Graph& graph) {
  const Binders binders(graph);
  std::unordered_map<const Node*, std::vector<const Requirement*>> result;
  for (const Requirement& requirement : graph.requirements()) {
    result[binders.last_for(requirement.non_negative)].push_back(&requirement);
  }
  return result;
}

}  // namespace ingot
