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

/// The rule also applies inside the bodies of the nodes that it keeps. Dead nodes are dropped, and
/// chains of views become one.
std::unique_ptr<Graph> rebuild(const Graph& graph, const Rule& rule,
                               const DeclareInputs& declare = {});

/// Copies the nodes of `graph` into `target`, with `inputs` for its inputs. Returns its outputs.
Values splice(const Graph& graph, Graph& target, const Values& inputs, const Rule& rule);

/// The same for the decomposition of a composite.
Values decompose(const Node& call, Graph& target, const Values& operands, const Rule& rule);

}  // namespace ingot
