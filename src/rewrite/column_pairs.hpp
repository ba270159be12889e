// Weights for a core that multiplies the two int16 of a word at once.
#pragma once

#include <optional>

#include "graph/graph.hpp"

namespace ingot {

/// `rhs`, read from panels of `width` columns that lie as the pairs of a loops::PanelProduct.
Value through_column_pairs(Value rhs, const Shape& batch, const Shape& depth, int width);

/// `rhs` as a folded prim::Contract takes it, if it is a constant that can be. The core then
/// multiplies a word of weights as it is, and widens only its even bytes.
std::optional<Value> with_folded_columns(Value rhs, const Shape& depth);

}  // namespace ingot
