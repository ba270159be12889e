#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/graph.hpp"

namespace ingot {

/// Finds what is known of a graph's values before it runs. The graph may grow between questions.
class StaticValues {
 public:
  /// Whether `value` depends on no input and no dimension.
  bool is_constant(Value value);

  /// The elements of a constant.
  std::optional<Tensor> tensor(Value value);

  /// The elements of a small integer or boolean tensor, if they depend on dimensions at most. This
  /// is what makes chains of Shape, Gather and Concat vanish.
  std::optional<std::vector<Sym>> integers(Value value);

 private:
  using Integers = std::optional<std::vector<Sym>>;

  Integers derive_integers(Value value);
  Integers operand_integers(Value value);

  std::vector<bool> constant_nodes_;
  std::unordered_map<const Node*, std::vector<Tensor>> tensors_;
  std::unordered_map<Value, Integers> integers_;
};

}  // namespace ingot
