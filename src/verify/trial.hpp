// Compiling a graph, and running it beside the interpreter.
#pragma once

#include <optional>
#include <vector>

#include "driver/compile.hpp"
#include "verify/reference.hpp"

namespace ingot::verify {

/// The compiler under test.
struct Subject {
  Pipeline pipeline;
  ModuleOptions module;
};

struct Trial {
  /// Both are empty if it didn't get so far.
  std::vector<loops::Program::Step> steps;
  Tensors outputs;
  std::optional<Failure> failure;
};

/// Compiles the reference's graph. A refusal to compile it is thrown, and any other error is a
/// failure.
Trial run_trial(const Subject& subject, Reference& reference, const CompileOptions& options = {});

}  // namespace ingot::verify
