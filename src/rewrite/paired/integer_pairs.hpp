#pragma once

#include "graph/graph.hpp"

namespace ingot {

/// The widening product of int16 rows and a constant matrix, where an element of each can be added.
/// It is exact, even if the sums wrap before they are corrected.
Value paired_integer_product(Value lhs, Value rhs, int width);

}  // namespace ingot
