// The names of one ONNX graph, subgraph or function body, and the walk over its nodes.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>

#include "graph/control.hpp"
#include "graph/custom_operator.hpp"
#include "import/onnx/functions.hpp"
#include "import/onnx/tensors.hpp"

namespace ingot::onnx {

/// Its length is known when the model is compiled, so it exists only in the importer.
struct Sequence {
  Values tensors;
};

/// What a name stands for. A null Value is an optional input that is left out.
using Item = std::variant<Value, Sequence>;

/// What all scopes of a model share.
struct Context {
  TensorReader tensors;
  Functions functions;
  CustomOperators operators;
  uint64_t added_seed = 0;
  /// A loop's body may be imported several times, and each counts.
  int64_t nodes_imported = 0;
  /// An If was taken to go one way, since its arms differ in rank.
  bool has_guessed = false;
};

class Scope {
 public:
  using Observer = std::function<void(std::string_view name, Value)>;

  /// The model's own graph.
  Scope(Context& context, Graph& graph, int opset, Observer on_tensor);

  Context& context() const { return context_; }
  Graph& graph() const { return graph_; }
  int opset() const { return opset_; }

  /// The node that is being imported, after those whose subgraphs or functions it is in.
  std::vector<const NodeProto*> path() const;

  void define(std::string_view name, Item item);
  Item find(std::string_view name);
  /// `what` names it if it is a sequence, which is an error.
  Value find_tensor(std::string_view name, std::string_view what);

  /// Adds the initialisers, except those whose names are defined already.
  void add_initializers(const GraphProto& proto);
  void add_nodes(std::span<const NodeProto> nodes);

  /// A scope for the graph of a body, which sees this one's names.
  Scope nested(Body& body) { return {*this, &body}; }
  /// Imports a subgraph into `body`, or without one into this scope's own graph.
  Values add_subgraph(const GraphProto& proto, Body* body, const Values& inputs);

  /// The model's inputs on whose elements some values and sizes depend.
  std::set<std::string> inputs_behind(const Values& values, const Shape& sizes = {}) const;

 private:
  Scope(Scope& parent, Body* body);

  std::vector<Item> add_node(const NodeProto& node);
  std::vector<Item> call(const FunctionProto& function, const NodeProto& node,
                         const std::vector<Item>& arguments);

  Context& context_;
  Graph& graph_;
  int opset_;
  Observer on_tensor_;
  Scope* parent_ = nullptr;
  const NodeProto* current_ = nullptr;
  /// Not null if the graph is not the parent's.
  Body* body_ = nullptr;
  /// A function sees none of its caller's names.
  bool sees_parent_ = true;
  /// The call of the function that this scope is in, if any.
  std::optional<FunctionCall> call_;
  std::unordered_map<std::string_view, Item> items_;
};

}  // namespace ingot::onnx
