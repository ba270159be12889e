// A product of operands that are quantised in groups along the sum:
//
//   out[m..., n] = sum over g of
//       row_scales[m..., g] * scales[g, n] * (starts[m..., g] + sum over k of bytes[m..., g, k] *
//       codes[g, k, n])
//
// With half as many codes as bytes in a group, each holds two: that of k in the low half of its
// bits, and that of k plus half a group in the high half.
#pragma once

#include "graph/composite.hpp"

namespace ingot {

inline constexpr int kGroupSize = 32;

/// The operands' positions. They are int8, float32, int32, bytes of either sign, and bfloat16. For
/// a target that multiplies no bytes, the rows' bytes and the codes may both be int16.
enum GroupedOperand : uint8_t { kRowBytes, kRowScales, kRowStarts, kWeightCodes, kWeightScales };

/// The weights are views of panels that hold `panel_width` consecutive n, the last padded.
Value grouped_product(const Values& operands, int panel_width);

namespace composites {

struct GroupedProduct final : Composite {
  explicit GroupedProduct(int panel_width)
      : Composite(fmt::format("grouped_product(panel {})", panel_width), Lowering::Whole),
        panel_width(panel_width) {}

  int panel_width;
};

}  // namespace composites

/// Codes that hold two each, as one an element. Any others stay as they are.
Value single_codes(Value codes, int axis);

/// The first or the second of the two that a code holds.
auto half_of_code(auto code, int half) {
  const int bits = 4 * size_of(code.dtype());
  return (half == 0 ? code : code >> bits) & ((1 << bits) - 1);
}

}  // namespace ingot
