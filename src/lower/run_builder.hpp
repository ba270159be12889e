// Collects what the graphs of one model, bodies included, add to its Program.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.hpp"
#include "loops/builder.hpp"
#include "loops/program.hpp"
#include "schedule/kernel.hpp"

namespace ingot::lower {

/// Writes `Program::run`. Its addresses count bytes.
class RunBuilder : public loops::Builder {
 public:
  /// The program's inputs and outputs must be known.
  explicit RunBuilder(loops::Program& program);

  loops::Address input(int position);
  /// Gets the caller's memory for an output, whose sizes must be known by now.
  loops::Address provide_output(int position);
  /// Equal weights are stored once.
  loops::Address weight(const Tensor& tensor);

  /// Returns the first of `count` new arenas: blocks of memory that grow as they are reserved.
  int add_arenas(int count);
  /// Makes room, and keeps the first `kept` bytes.
  loops::Address reserve(const Sym& arena, const Sym& bytes, const Sym& kept = 0);
  loops::Address arena(const Sym& arena);
  /// The memory that a context keeps from call to call, and the `resumes` of loops::Recall.
  std::pair<loops::Address, Sym> recall(int64_t bytes);
  /// See loops::Commit. Only the first call adds one.
  void commit();

  void require(loops::Register condition, std::string message, Cause cause = {});
  void assign(const Sym& dim, loops::Register value);
  /// All values are computed before any dimension changes.
  void assign(const Bindings& dims);

  void add_note(std::string text) { program_.notes.push_back(std::move(text)); }

  /// The last step so far has written it.
  void note_written(loops::Program::Written written) {
    program_.steps.back().written.push_back(std::move(written));
  }
  /// The graph whose steps note that, or null.
  const Graph* traced = nullptr;

  int step_count() const { return program_.steps.size(); }
  schedule::KnownKernels& known_kernels() { return known_kernels_; }
  void launch(schedule::Kernel kernel, std::vector<loops::Address> arguments, const Sym& bytes,
              loops::Program::Step step);
  /// Calls a user's operator on the node's operands and results.
  void invoke(const std::shared_ptr<const loops::LinkedCode>& code, const std::string& name,
              const Node& node, std::vector<loops::Address> tensors, loops::Program::Step step);

 private:
  loops::Address slot(const Sym& number);

  loops::Program& program_;
  loops::BufferId dims_;
  bool has_committed_ = false;
  std::unordered_map<Sym, loops::BufferId> slots_;
  std::unordered_map<std::string, int> kernel_ids_;
  schedule::KnownKernels known_kernels_;
  /// The first step that launched each recipe.
  std::unordered_map<std::string, int> first_steps_;
  std::unordered_multimap<size_t, size_t> weights_by_hash_;
};

}  // namespace ingot::lower
