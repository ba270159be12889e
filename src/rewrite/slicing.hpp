// Computing a node for only some positions along an axis.
#pragma once

#include "base/vectors.hpp"
#include "graph/composite.hpp"

namespace ingot {

/// For each axis of an operand, the axis of the result that runs along with it, or -1. Empty if the
/// node can't be computed in slices.
inline Axes result_axes(const Node& node, int operand) {
  const int rank = node.operands[operand].rank();
  if (node.as<prim::Map>()) return sequence(0, rank);
  if (const auto* concat = node.as<prim::Concat>()) {
    Axes axes = sequence(0, rank);
    axes[concat->axis] = -1;
    return axes;
  }
  if (const auto* reduce = node.as<prim::Reduce>())
    return joined(sequence(0, rank - reduce->rank), Axes(reduce->rank, -1));
  if (const auto* contract = node.as<prim::Contract>())
    return result_axes_of_product(node, contract->batch_rank, contract->reduce_rank, operand);
  const auto* composite = node.as<Sliceable>();
  return composite ? composite->result_axes(node, operand) : Axes();
}

/// The same node on slices of its operands.
inline Values on_slices(Graph& target, const Node& node, const Values& slices) {
  const auto* composite = node.as<Sliceable>();
  return composite ? Values{composite->apply(slices)}
                   : target.add(node.primitive, slices).results();
}

}  // namespace ingot
