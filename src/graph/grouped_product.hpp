// A product of operands that are quantised in groups along the sum:
//
//   out[m..., n] = sum over g of
//       row_scales[m..., g] * scales[g, n] * (starts[m..., g] + sum over k of bytes[m..., g, k] *
//       codes[g, k, n])
//
// With half as many codes as bytes in a group, each holds two: that of k in its low four bits, and
// that of k plus half a group in its high ones.
#pragma once

#include "graph/graph.hpp"

namespace ingot {

inline constexpr int kGroupSize = 32;

/// The operands' positions. They are int8, float32, int32, bytes of either sign, and bfloat16.
enum GroupedOperand : uint8_t { kRowBytes, kRowScales, kRowStarts, kWeightCodes, kWeightScales };

/// The weights are views of panels that hold `panel_width` consecutive n, the last padded.
Value grouped_product(const Values& operands, int panel_width);

bool is_grouped_product(const Node& node);
int panel_width_of(const Node& grouped_product);

/// Codes that hold two each, as one a byte. Any others stay as they are.
Value single_codes(Value codes, int axis);

}  // namespace ingot
