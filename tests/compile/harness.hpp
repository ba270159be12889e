// Compiling a graph for each kind of CPU, and checking it against the interpreter.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/vectors.hpp"
#include "driver/compile.hpp"
#include "graph/eval/interpreter.hpp"

namespace ingot::test {

inline const std::vector<std::string> kTargets{"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64",
                                               "c"};

/// With the schedules for GPUs, which run on whatever OpenCL finds, and on a CUDA device if there
/// is one.
inline const std::vector<std::string> kTargetsAndGpus =
    joined(kTargets, std::array{"opencl", "cuda"});

inline const std::vector<std::string> kSmallTargets{"cortex-m55", "cortex-m4", "micro"};

/// A graph as any target runs it. Arm's code runs under QEMU, and that for Windows under Wine. If
/// this CPU lacks an x86-64 target's instructions, the same loops are compiled again with the
/// host's, and a small core's as portable C.
class Compiled {
 public:
  Compiled(const Graph& graph, const Target& target, const CompileOptions& options = {});
  Compiled(const Graph& graph, const std::string& target, const CompileOptions& options = {})
      : Compiled(graph, find_targets(target)[0], options) {}
  ~Compiled();

  /// Each input ends right before a page that can't be read.
  std::vector<Tensor> call(const std::vector<Tensor>& inputs, int threads = 0);

  ::testing::AssertionResult matches_interpreter(const std::vector<Tensor>& inputs,
                                                 double tolerance, int threads = 0);

  /// Of its steps, each on a line.
  std::string schedules() const;

 private:
  std::vector<Tensor> emulate(const std::vector<Tensor>& inputs, int threads) const;

  const Graph& graph_;
  Executable executable_;
  bool is_for_windows_;
  std::string library_;
  std::map<int, std::shared_ptr<Module>> modules_;
  /// Holds the library, if it is emulated.
  std::filesystem::path folder_;
};

}  // namespace ingot::test
