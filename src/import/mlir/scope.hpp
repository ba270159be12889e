// The import of one region: what its names stand for, operation by operation.
#pragma once

#include <unordered_map>

#include "formats/parameters.hpp"
#include "graph/control.hpp"
#include "import/mlir/item.hpp"

namespace ingot::mlir {

/// What all scopes of a module share.
struct Context {
  Context(const Module& module, const Lines& lines, const ParameterStore& parameters);
  const Function& function(std::string_view name) const;

  const Module& module;
  const Lines& lines;
  const ParameterStore& parameters;
  std::map<std::string_view, const Function*> functions;
  int64_t operations_imported = 0;
  int depth = 0;
};

/// The points of a loop nest that a region of scalars is computed for, all at once. Its scalars are
/// as a LoopNest's over `extents`.
struct Points {
  Shape extents;
  /// Of all the loops, of which some may run one iteration at a time.
  Index counters;
  /// In an arm of a branch, which points take it.
  Value mask;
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
        body_(body),
        points_(outer.points_) {}
  Scope(Scope& outer, Points points) : Scope(outer, nullptr) { points_ = std::move(points); }

  Context& context() const { return context_; }
  Graph& graph() const { return graph_; }

  /// Imports the operations, and returns what the last one returns.
  Items run(const Region& region, const Items& arguments);
  Items call(const Function& function, const Items& arguments);
  Item find(const std::string& name);
  /// Outside any loop nest, there are no extents and no counters.
  const Points& points() const { return points_; }

 private:
  Item fit(const Item& x, const Type& type) const;
  void define(const std::string& name, const Item& item);
  Items operands_of(const Operation& operation);
  void add(const Operation& operation);

  Context& context_;
  Graph& graph_;
  Listener listener_;
  Scope* outer_ = nullptr;
  Body* body_ = nullptr;
  Points points_;
  std::unordered_map<std::string_view, Item> items_;
};

/// An operation goes by its first result and its place.
Origin origin_of(const Operation& operation, const Lines& lines);

}  // namespace ingot::mlir
