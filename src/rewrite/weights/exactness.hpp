// Weights that were not trained, but made so that float32 computes with them exactly.
#pragma once

#include <span>

namespace ingot {

/// Small multiples of a power of two reach at most so many bits below the largest one's first.
inline constexpr int kExactBits = 11;

/// Whether they are such multiples, have one magnitude, or hold an infinity or a NaN. A formula
/// that rounds differently would then give visibly other results.
bool look_exact(std::span<const float> weights);

}  // namespace ingot
