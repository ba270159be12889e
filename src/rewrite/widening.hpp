// Seeing through the cast of a narrow float to float32.
#pragma once

#include "graph/builder.hpp"
#include "rewrite/sizes.hpp"

namespace ingot {

/// With few rows a matmul's time goes into fetching the weights, so its kernel should take them in
/// 16 bits and widen them itself.
inline bool may_have_few_rows(const Sym& rows) { return may_be_below(rows, 64); }

/// `x` as the `narrow` type that it was widened from, or else itself.
inline Value before_widening(Value x, DType narrow) {
  const Node& node = x.node();
  if (const auto* outer = node.as<prim::View>()) {
    const Value source = before_widening(node.operands[0], narrow);
    if (source == node.operands[0] || (outer->fill && outer->fill->bits() != 0)) return x;
    const auto fill = outer->fill ? std::optional(Scalar(narrow, 0)) : std::nullopt;
    const Value seen = view(source, outer->shape, [&](const Index&) { return outer->index; }, fill);
    return outer->stored ? stored(seen) : seen;
  }
  const bool widens =
      node.as<prim::Map>() && node.operands[0].dtype() == narrow && x == widen(node.operands[0]);
  return widens ? node.operands[0] : x;
}

/// The same for either type of 16 bits.
inline Value before_widening(Value x) {
  return before_widening(before_widening(x, DType::F16), DType::BF16);
}

}  // namespace ingot
