#pragma once

#include <optional>
#include <unordered_map>
#include <variant>
#include <vector>

#include "base/least_sizes.hpp"
#include "graph/fold_budget.hpp"
#include "graph/graph.hpp"

namespace ingot {

/// Finds what is known of a graph's values before it runs. The graph may grow between questions.
class StaticValues {
 public:
  /// The elements of a constant.
  std::optional<Tensor> tensor(Value value);

  /// The elements of a small integer or boolean tensor, if they depend on dimensions at most. This
  /// is what makes chains of Shape, Gather and Concat vanish.
  std::optional<std::vector<Sym>> integers(Value value);

  /// One element of such a tensor. If it isn't known, this is a value of rank 0 that is taken from
  /// as far back as the element was only moved, so that all its copies give the same one.
  std::variant<Sym, Value> element(Value value, int64_t position);

  /// Notes that a value that `element` gave has become a dimension.
  void learn(Value element, const Sym& dim) { integers_[element] = {dim}; }

  /// Notes a requirement of the graph, which whatever is built later may count on.
  void assume(const Sym& non_negative) { least_sizes_.learn(non_negative); }
  /// A size, in the simplest form that the requirements so far allow.
  Sym simplified(const Sym& size) const { return least_sizes_.simplified(size); }

 private:
  using Integers = std::vector<std::optional<Sym>>;

  /// Empty unless the value is small.
  Integers known_integers(Value value);
  Integers derive_integers(Value value);

  std::unordered_map<const Node*, std::vector<Tensor>> tensors_;
  std::unordered_map<Value, Integers> integers_;
  LeastSizes least_sizes_;
  FoldBudget budget_;
};

}  // namespace ingot
