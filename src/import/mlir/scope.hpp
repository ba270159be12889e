// The import of one region: what its names stand for, operation by operation.
#pragma once

#include <unordered_map>

#include "graph/control.hpp"
#include "import/mlir/item.hpp"

namespace ingot::mlir {

/// What all scopes of a module share.
struct Context {
  Context(const Module& module, const Lines& lines);
  const Function& function(std::string_view name) const;

  const Module& module;
  const Lines& lines;
  std::map<std::string_view, const Function*> functions;
  int64_t operations_imported = 0;
  int depth = 0;
};

class Scope {
 public:
  using Listener = std::function<void(std::string_view name, Value)>;

  /// A function's, which sees no other.
  Scope(Context& context, Graph& graph, Listener listener = {})
      : context_(context), graph_(graph), listener_(std::move(listener)) {}
  /// A region's. It captures what it uses of `outer` into `body`, or without one shares its graph.
  Scope(Scope& outer, Body* body)
      : context_(outer.context_),
        graph_(body ? body->graph() : outer.graph_),
        outer_(&outer),
        body_(body) {}

  Context& context() const { return context_; }
  Graph& graph() const { return graph_; }

  /// Imports the operations, and returns what the last one returns.
  Items run(const Region& region, const Items& arguments);
  Items call(const Function& function, const Items& arguments);

 private:
  Item find(const std::string& name);
  void define(const std::string& name, const Item& item);
  Items operands_of(const Operation& operation);
  void add(const Operation& operation);

  Context& context_;
  Graph& graph_;
  Listener listener_;
  Scope* outer_ = nullptr;
  Body* body_ = nullptr;
  std::unordered_map<std::string_view, Item> items_;
};

/// An operation goes by its first result and its place.
Origin origin_of(const Operation& operation, const Lines& lines);

}  // namespace ingot::mlir
