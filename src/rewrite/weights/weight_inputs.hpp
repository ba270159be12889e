// Between weights that are constants, weights that are inputs, and what is computed from those
// once.
#pragma once

#include <map>
#include <memory>

#include "graph/graph.hpp"

namespace ingot {

using WeightValues = std::map<std::string, Tensor>;

/// Before the name of an input that takes a weight as it is, or a result of the binding.
inline constexpr std::string_view kWeightPrefix = "weight:";
inline constexpr std::string_view kPackedPrefix = "packed:";

/// Makes inputs of the constants of floats that have so many elements, and adds those to `values`.
std::unique_ptr<Graph> with_weights_as_inputs(const Graph& graph, int64_t fewest_elements,
                                              WeightValues& values);

/// A graph that computes values which depend on nothing but weights, from the weights that they
/// need.
std::unique_ptr<Graph> graph_of_fixed(const Values& values);

/// What is worth computing from the weights only once, in the order of its use.
Values values_to_bind(const Graph& graph);

/// Gives `graph` each weight that it still uses, and each of `bound`, from `supply`. That gets the
/// new graph, a name with one of the prefixes, and the value of the old graph.
std::unique_ptr<Graph> with_weights_bound(
    const Graph& graph, const Values& bound,
    const std::function<Value(Graph&, const std::string& name, Value old)>& supply);

}  // namespace ingot
