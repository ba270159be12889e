// The discrete Fourier transform, as small contractions.
#pragma once

#include "graph/graph.hpp"

namespace ingot {

/// The sign of the exponent.
enum class Direction : int8_t { Forward = -1, Backward = 1 };

/// Transforms floats [..., parts, n] into [..., 2, n], and doesn't divide by n. The parts are the
/// real one and the imaginary one, which the input may lack. `n` must not be 0.
///
/// A fixed length takes O(n log n) steps, and one that is chosen at run time O(n^(4/3)).
Value fourier_transform(Value x, Direction direction);

}  // namespace ingot
