// What is done to weights that are inputs of a graph. It runs as machine code, since the
// interpreter would take minutes over those of a large model.
#pragma once

#include "driver/compile.hpp"
#include "rewrite/weights/weight_inputs.hpp"

namespace ingot {

bool has_weights(const Graph& graph);

/// As `options` say. If there are `values`, the graph's large constants join them.
std::unique_ptr<Graph> quantize(const Graph& graph, std::optional<WeightValues>& values,
                                const Core& core, const CompileOptions& options);

/// With constants in place of the weights, and of what is computed from them alone.
std::unique_ptr<Graph> bake(const Graph& graph, const WeightValues& values, const Core& core);

/// The function that takes the weights and gives what is computed from them alone, and the one
/// that takes that after the model's own inputs.
struct Binding {
  std::unique_ptr<Graph> bind;
  std::unique_ptr<Graph> call;
};
Binding split_off_binding(const Graph& graph);

}  // namespace ingot
