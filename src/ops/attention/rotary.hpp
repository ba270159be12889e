// The rotary position embedding (RoPE).
#pragma once

#include "graph/graph.hpp"

namespace ingot {

/// Of each pair among so many elements.
std::vector<float> frequencies_of_pairs(int64_t size, float base);

/// Turns each pair of elements along the last axis by an angle, in the type of its cosine and sine.
/// Those broadcast to the pairs. A pair's elements are neighbours if `interleaved`, and otherwise
/// half of the axis apart.
Value rotate_pairs(Value x, Value cosine, Value sine, bool interleaved);

}  // namespace ingot
