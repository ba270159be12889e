// Telling rounding from a fault.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/eval/interpreter.hpp"
#include "verify/arithmetic.hpp"
#include "verify/report.hpp"

namespace ingot::verify {

/// Who computed a tensor. Other systems approximate functions such as tanh more coarsely.
enum class Source : uint8_t { Ingot, OtherSystem };

/// What a graph's outputs should be, and how far rounding can move each element. The second is
/// measured only when it is needed: by a run in float64, and by runs with exaggerated rounding.
class Reference {
 public:
  using Observer = std::function<void(const Node&, const Tensors& results)>;

  /// Interprets the graph, which must outlive this.
  Reference(const Graph& graph, Tensors inputs, const Observer& observer = {});

  const Graph& graph() const { return graph_; }
  const Tensors& inputs() const { return inputs_; }
  const Tensors& outputs() const { return outputs_; }
  /// Empty if that run stops, as it may when rounding decides an index.
  const Tensors& float64_outputs();

  using Rewrite = std::function<std::unique_ptr<Graph>(const Graph&)>;
  /// Measures how far rounding moves an element in the graph that these make. A fault in one of
  /// them still shows, since the distances are from that graph's own plain run.
  void round_as_after(std::vector<Rewrite> rewrites) { rewrites_ = std::move(rewrites); }
  /// Takes these for rounding too. It must come before any comparison.
  void allow(CoarseRoundings coarse) { coarse_ = coarse; }
  CoarseRoundings allowed() const { return coarse_; }

  /// How `actual` differs from an output, unless rounding explains it.
  std::optional<Difference> compare(int output, const Tensor& actual,
                                    Source source = Source::Ingot);
  std::optional<Difference> first_difference(const Tensors& actual);

  /// An arithmetic in the model's types that takes this element far from the float64 run's.
  Arithmetic witness(int output, int64_t position);

 private:
  /// How far the other runs have moved an output.
  struct Spread {
    std::vector<double> distances;
    /// The noisy run that moved each element most, or that changed the shape.
    std::vector<uint8_t> seeds;
    std::optional<int> reshaping_seed;
  };

  std::optional<Tensors> try_run(const Graph& graph, const Arithmetic& arithmetic) const;
  void prepare_noisy_runs();
  void add_noisy_run();
  /// Adds runs for as long as they reduce what is `unexplained`. Returns whether none is left.
  bool explain(const std::function<size_t()>& unexplained);

  const Graph& graph_;
  Tensors inputs_;
  Tensors outputs_;
  std::optional<Tensors> float64_outputs_;
  std::vector<Spread> spreads_;
  int noisy_runs_ = 0;
  std::vector<Rewrite> rewrites_;
  CoarseRoundings coarse_;
  /// What the noisy runs compute, if not `graph_`, and its outputs without noise.
  std::unique_ptr<Graph> rewritten_;
  Tensors quiet_outputs_;
};

}  // namespace ingot::verify
