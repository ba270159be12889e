// Following rounding errors, NaN and infinity back to the node where they start.
#pragma once

#include <unordered_map>

#include "verify/arithmetic.hpp"
#include "verify/model.hpp"
#include "verify/reference.hpp"

namespace ingot::verify {

/// Watches a run of the model's graph.
class NonFiniteTrace {
 public:
  explicit NonFiniteTrace(const Model& model) : model_(model) {}

  void observe(const Node& node, const Tensors& results);

  /// The first tensor that has one although none that its node reads does. One that reaches an
  /// output goes before any that doesn't, such as a mask.
  std::optional<NonFinite> first_nan() const { return first(nans_); }
  std::optional<NonFinite> first_infinity() const { return first(infinities_); }

 private:
  using Flags = std::unordered_map<Value, double>;

  std::optional<NonFinite> first(const Flags& flags) const;

  const Model& model_;
  Flags nans_;
  Flags infinities_;
};

/// Runs the model in float64 and in `witness` side by side, and finds where the error that reaches
/// `output` grows most.
std::optional<Rounding> trace_rounding(const Model& model, const Arithmetic& witness,
                                       std::string_view output, CoarseRoundings coarse);

}  // namespace ingot::verify
