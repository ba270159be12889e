// The steps of a compile, as a value that can be cut short or changed.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "driver/choices.hpp"
#include "driver/targets.hpp"
#include "emit/llvm/emit.hpp"
#include "graph/graph.hpp"
#include "ingot/compile.hpp"
#include "kernels/steps.hpp"

namespace ingot {

/// What the passes over one function share, besides its graph.
struct PassContext {
  const CompileOptions& options;
  /// The values of the graph's weights, unless they are bound after the compile.
  std::optional<std::map<std::string, Tensor>> weights;
  /// The function that then takes them, once a pass has split it off.
  std::unique_ptr<Graph> binding;
};

/// A step from one graph to the next.
struct Pass {
  std::string_view name;
  /// A rewrite, which keeps what the graph computes.
  std::function<std::unique_ptr<Graph>(const Graph&)> run;
  /// In its place, a step that changes that, as the context asks.
  std::function<std::unique_ptr<Graph>(const Graph&, PassContext&)> run_in_context;
  /// If given, a compile has no such stage unless this holds.
  bool (*is_wanted)(const Graph&, const PassContext&) = nullptr;
  /// The user may leave it out.
  bool is_optional = true;
  /// It takes another formula, whose rounding errors are of another size.
  bool rounds_differently = false;
  /// If given, the pass is skipped unless some node is one of these.
  std::function<bool(const Node&)> concerns = {};
  /// It is skipped for these too.
  std::vector<Processor> not_for;
  /// After it, how a row is rounded depends on the other rows.
  bool depends_on_batch = false;

  bool suits(const Core& core) const;
};

/// The way from an imported graph to machine code.
struct Pipeline {
  std::vector<Pass> passes;
  std::function<loops::Program(const Graph&)> lower;
  Machine machine;
  Core core;

  /// Those of the passes that are rewrites, and are for this core.
  std::vector<Pass> rewrites() const;
};

/// Without a chooser, the cost models decide.
Pipeline standard_pipeline(const Target& target, Chooser* chooser = nullptr);

/// A name that is not an optional pass's is a UserError.
Pipeline without_passes(Pipeline pipeline, const std::vector<std::string>& names);

/// The rewrites, for the graphs that come up while a kernel is lowered.
kernels::Optimize kernel_optimizer(const Target& target,
                                   const std::vector<std::string>& disabled = {});

}  // namespace ingot
