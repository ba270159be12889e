// Compiling a graph for each kind of CPU, and checking it against the interpreter.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "driver/pipeline.hpp"
#include "graph/interpreter.hpp"

namespace ingot::test {

inline const std::vector<std::string> kTargets{"x86-64-v2", "x86-64-v3", "x86-64-v4"};

/// Compiles for the named target. If this CPU lacks its instructions, the same loops are compiled
/// again with the host's, so that every target's schedules run everywhere.
Executable compile_runnable(const Graph& graph, const std::string& target,
                            const CompileOptions& options = {});

/// Each input ends right before a page that can't be read.
::testing::AssertionResult matches_interpreter(Module& module, const Graph& graph,
                                               const std::vector<Tensor>& inputs, double tolerance);

}  // namespace ingot::test
