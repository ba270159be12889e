// The one way to rewrite a graph: copy it node by node, and replace some nodes on the way.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "graph/graph.hpp"

namespace ingot {

/// Gets a node of the old graph and its operands in the new one. Returns the values that replace
/// its results, with the same types, or nothing to keep it.
using Rule =
    std::function<std::optional<Values>(Graph& target, const Node& node, const Values& operands)>;

/// Adds the new graph's inputs. Returns what stands for each of the old one's.
using DeclareInputs = std::function<Values(Graph& target)>;

/// Gives what the new graph returns in place of a result. It isn't asked about the state.
using FinishOutput = std::function<Value(Value result)>;

/// The rule also applies inside the bodies of the nodes that it keeps. Dead nodes are dropped, and
/// chains of views become one.
std::unique_ptr<Graph> rebuild(const Graph& graph, const Rule& rule,
                               const DeclareInputs& declare = {}, const FinishOutput& finish = {});

/// Copies the nodes of `graph` into `target`, with `inputs` for its inputs. Returns its outputs.
Values splice(const Graph& graph, Graph& target, const Values& inputs, const Rule& rule);

/// The same for the decomposition of a composite.
Values decompose(const Node& call, Graph& target, const Values& operands, const Rule& rule);

/// A value of the old graph in the new one, though the rewrite may not have reached it yet. The
/// rule must keep all that it is computed from.
Value copy_ahead(Value old, Graph& target);

}  // namespace ingot
