#pragma once

#include "graph/graph.hpp"
#include "ingot/compile.hpp"

namespace ingot {

/// The user's samples as calls of a graph. Only the one that is being read is in memory.
class SampleSet {
 public:
  /// It reads them all once, and refuses them if any doesn't fit.
  SampleSet(const Graph& graph, const std::map<std::string, Samples>& samples);

  int64_t count() const { return inputs_[0]->count; }
  /// Every third has no part in any choice, and so can check it.
  static bool is_held_back(int64_t sample) { return sample % 3 == 2; }
  /// Up to so many of the others, from all over the set and in order.
  std::vector<int64_t> spread(int64_t most) const;

  std::vector<Tensor> read(int64_t sample) const;
  /// An error names the sample. `further` inputs follow the sample's own.
  std::vector<Tensor> call(Module& module, int64_t sample,
                           const std::vector<Tensor>& further = {}) const;

 private:
  std::vector<const Samples*> inputs_;
  std::vector<DType> dtypes_;
};

/// Refuses a sample for which the float32 model gives NaN or +infinity.
void check_measurable(const std::vector<Tensor>& outputs, int64_t sample);

/// The relative L2 error of the output where that is largest.
double relative_error(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected);

/// The errors of some samples, and what they promise of other inputs like them.
class ErrorSpread {
 public:
  ErrorSpread() = default;
  explicit ErrorSpread(const std::vector<double>& errors);

  void add(double error);
  double mean_square() const { return squares_ / count_; }
  double largest() const { return largest_; }
  /// An error that such an input is unlikely to pass. Fewer samples give a wider margin.
  double bound() const;

 private:
  int64_t count_ = 0;
  double sum_ = 0;
  double squares_ = 0;
  double largest_ = 0;
};

}  // namespace ingot
