#pragma once

#include "kernels/definition.hpp"
#include "lower/graph.hpp"

namespace ingot::kernels {

/// Applies the compiler's rewrites for the core at hand.
using Optimize = std::function<std::shared_ptr<const Graph>(std::shared_ptr<const Graph>)>;

/// One use of a kernel.
struct Placement {
  /// The values of its dimensions.
  Shape dims;
  lower::Addresses arguments;
  /// What each step says of itself, and what comes before each message.
  loops::Program::Step step;
  std::string prefix;
  bool clears_outputs = false;
  bool may_overlap = false;
  /// Without it, reductions and contractions run as they are written.
  Optimize optimize = {};
};

/// Each parallel loop becomes a step, and so does each run of statements between them.
void add_steps(lower::RunBuilder& run, const Core& target, const Definition& kernel,
               const Placement& placement);

}  // namespace ingot::kernels
