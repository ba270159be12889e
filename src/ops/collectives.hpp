// Operations across the processes of a job. All of a group must reach each one, in the same order.
#pragma once

#include <span>

#include "graph/custom_operator.hpp"

namespace ingot {

/// Every process of the job, by its rank, once. The lists have one length.
using ProcessGroups = std::vector<std::vector<int64_t>>;

/// The one operator behind these: each process of a group sends to each, and stacks what it gets.
class Exchange : public CustomOperator {
 public:
  /// What it sends to each: all of its operand, or one row. Or it only tells its own rank.
  enum class Kind : uint8_t { Whole, Rows, Rank };

  explicit Exchange(Kind kind);
  Kind kind() const { return kind_; }
  void run(std::span<const Tensor> tensors) const override;

 private:
  std::vector<TensorType> infer(std::span<const TensorType> input_types,
                                std::span<const Tensor> attribute_values,
                                const Require& require) const override;

  Kind kind_;
};

/// An int64 of rank 0.
Value own_rank(Graph& graph);

/// out[p, i...] is x[i...] of the group's process p. If the code is for only one process, a call in
/// another than `rank` is an error.
Value stack_of_all(Value x, const ProcessGroups& groups, int64_t rank = -1);
/// out[p, i...] is x[i...] of the process p, within the part of `axis` that falls to this one.
Value stack_of_parts(Value x, int axis, const ProcessGroups& groups, int64_t rank = -1);
/// Puts the rows of such a stack one after the other along an axis of theirs.
Value unstack_along(Value stack, int axis);

}  // namespace ingot
