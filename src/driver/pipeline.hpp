#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "driver/targets.hpp"
#include "graph/graph.hpp"
#include "ingot/compile.hpp"

namespace ingot {

struct Executable::State {
  /// The model's file, if it has one.
  std::filesystem::path source;
  loops::Program program;
  emit::Machine machine;
  std::vector<emit::Object> objects;

  std::mutex jit_mutex;
  std::shared_ptr<Module> jitted;
};

/// A UserError unless the bytes start as a model does. It says what they are instead.
void refuse_foreign(std::span<const std::byte> bytes);

/// Everything after the import.
Executable compile(const Graph& graph, const Target& target, const CompileOptions& options = {},
                   const std::filesystem::path& source = {});

}  // namespace ingot
