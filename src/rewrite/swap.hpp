// Letting runs of axes, and the operands of a product, change places.
#pragma once

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

/// Moves the axes from `middle` up to `end` before those from `begin` up to `middle`.
inline Value swap_axes(Value x, int begin, int middle, int end) {
  return transpose(x, joined(sequence(0, begin), sequence(middle, end), sequence(begin, middle),
                             sequence(end, x.rank())));
}

/// The contraction of `lhs` and `rhs`, as the transpose of what `multiply` gives for their
/// transposes.
Value with_operands_swapped(Value lhs, Value rhs, const prim::Contract& contract,
                            const auto& multiply) {
  const int batch_rank = contract.batch_rank;
  const Value left = swap_axes(rhs, batch_rank, batch_rank + contract.reduce_rank, rhs.rank());
  const Value right = swap_axes(lhs, batch_rank, lhs.rank() - contract.reduce_rank, lhs.rank());
  const Value swapped = multiply(left, right, contract);
  return swap_axes(swapped, batch_rank, rhs.rank() - contract.reduce_rank, swapped.rank());
}

}  // namespace ingot
