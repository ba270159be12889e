#pragma once

#include <memory>

#include "graph/custom_operator.hpp"
#include "kernels/interpreter.hpp"
#include "kernels/steps.hpp"
#include "loops/program.hpp"
#include "target/core.hpp"

namespace ingot::kernels {

/// The kernel as a function of an artifact. All its arguments are inputs, which may overlap.
loops::Program lower(const Definition& kernel, const Core& target, const Optimize& optimize);

/// The kernel as an operator. Its numbers are attributes, the buffers that it writes are outputs
/// that start as zeros, and the others are inputs.
std::shared_ptr<const CustomOperator> as_operator(Definition kernel);

bool is_kernel(const Node& node);

/// Interprets such a node on its operands and results, which may have the types of `rounding`.
int64_t interpret(const Node& node, std::span<const Tensor> tensors, const Rounding& rounding = {},
                  int64_t most_iterations = INT64_MAX);

/// Gives the kernels' reductions and contractions the compiler's own schedules. A kernel that is
/// nothing else becomes a part of the graph.
std::unique_ptr<Graph> raise_kernels(const Graph& graph, const Optimize& optimize);

}  // namespace ingot::kernels
