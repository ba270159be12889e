// The reference interpreter: the meaning of a graph, written for clarity. Sums of floats are
// accumulated in float64.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.hpp"

namespace ingot {

/// The size of each dimension, by name.
using DimValues = std::map<std::string, int64_t>;

using Tensors = std::vector<Tensor>;

/// Takes the place of `compute_elements`, at any depth of bodies. It may hold floats in other
/// types.
using Arithmetic =
    std::function<Tensors(const Node&, std::span<const Tensor> operands, const DimValues&)>;

/// Computes a graph's outputs. Inputs that don't fit it are a UserError.
Tensors interpret(const Graph& graph, std::span<const Tensor> inputs,
                  const Arithmetic& arithmetic = {});

/// Computes one node's results, and adds the dimensions that it binds.
Tensors interpret(const Node& node, std::span<const Tensor> operands, DimValues& dims,
                  const Arithmetic& arithmetic = {});
/// The same for a node that uses no dimension.
Tensors interpret(const Node& node, std::span<const Tensor> operands);

/// The sizes that the inputs give. Inputs that don't fit the graph are a UserError.
DimValues bind_dims(const Graph& graph, std::span<const Tensor> inputs);

/// Runs a graph a node at a time, and keeps each result until its last use. It refers to its
/// arguments.
class Interpreter {
 public:
  Interpreter(const Graph& graph, std::span<const Tensor> inputs, DimValues& dims,
              const Arithmetic& arithmetic);

  /// Takes each of the graph's nodes in turn. A dead one has no results.
  const Tensors& step(const Node& node);
  Tensors finish();

 private:
  void check_after(const Node* binder);
  Tensor consume(Value x);

  const Graph& graph_;
  std::span<const Tensor> inputs_;
  DimValues& dims_;
  const Arithmetic& arithmetic_;
  std::unordered_map<const Node*, std::vector<const Requirement*>> requirements_;
  std::vector<int> uses_left_;
  std::vector<Tensors> results_;
};

}  // namespace ingot
