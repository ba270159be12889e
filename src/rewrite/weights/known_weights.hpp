// Weights whose numbers a pass can work on itself, far faster than the interpreter would.
#pragma once

#include <algorithm>

#include "base/mapped_pages.hpp"
#include "graph/graph.hpp"
#include "graph/static_values.hpp"

namespace ingot {

/// Whether `x` only rearranges and joins constants of float32, and has no more elements than they.
inline bool are_plain_weights(Value x) {
  const Node& node = x.node();
  if (!node.is_constant || x.dtype() != DType::F32) return false;
  if (node.as<prim::Constant>()) return true;
  const auto* view = node.as<prim::View>();
  const bool only_moves =
      view ? !view->fill && provably_le(product(x.shape()), product(node.operands[0].shape()))
           : node.as<prim::Concat>() != nullptr;
  return only_moves && std::ranges::all_of(node.operands, are_plain_weights);
}

inline void release_sources(Value x) {
  if (const auto* source = x.node().as<prim::Constant>()) release_pages(source->tensor.bytes());
  std::ranges::for_each(x.node().operands, release_sources);
}

/// The elements of plain weights.
inline Tensor read_weights(Value x) {
  Tensor elements = StaticValues().tensor(x).value();
  release_sources(x);
  return elements;
}

}  // namespace ingot
