#pragma once

#include "kernels/definition.hpp"
#include "lower/graph.hpp"

namespace ingot::kernels {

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
};

/// Each parallel loop becomes a step, and so does each run of statements between them.
void add_steps(lower::RunBuilder& run, const Core& target, const Definition& kernel,
               const Placement& placement);

}  // namespace ingot::kernels
