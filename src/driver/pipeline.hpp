#pragma once

#include <functional>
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

/// A rewrite that keeps what a graph computes.
struct Pass {
  std::string_view name;
  bool is_optional;
  std::function<std::unique_ptr<Graph>(const Graph&)> run;
  /// It takes another formula, whose rounding errors are of another size.
  bool rounds_differently = false;
};

/// The way from an imported graph to machine code.
struct Pipeline {
  std::vector<Pass> passes;
  std::function<loops::Program(const Graph&)> lower;
  emit::Machine machine;
};

Pipeline standard_pipeline(const Target& target);

/// A name that is not an optional pass's is a UserError.
Pipeline without_passes(Pipeline pipeline, const std::vector<std::string>& names);

/// A UserError unless the bytes start as a model does. It says what they are instead.
void refuse_foreign(std::span<const std::byte> bytes);

/// Everything after the import.
Executable compile(const Graph& graph, const Pipeline& pipeline, const CompileOptions& options = {},
                   const std::filesystem::path& source = {});
Executable compile(const Graph& graph, const Target& target, const CompileOptions& options = {},
                   const std::filesystem::path& source = {});

}  // namespace ingot
