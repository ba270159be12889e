// ONNX defines its roundings in float32. These give the same bytes with integer instructions.
#pragma once

#include "graph/graph.hpp"

namespace ingot::fixed_point {

/// Whether the float32 constant `multiplier` is in the range that the next function takes.
bool can_requantize_in_integers(Value multiplier);

/// `requantize`, to the bit. With `branches`, the few sums near a tie take a path of their own.
Value requantize_in_integers(Value sums, Value multiplier, Scalar zero_point, bool branches);

/// `quantize` with a scale of 1, to the bit, and with no call of the C library.
Value round_by_addition(Value steps, Scalar zero_point);

}  // namespace ingot::fixed_point
