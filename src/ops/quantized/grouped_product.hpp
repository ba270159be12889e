// A product of rows [m..., g, k] and of weights in groups g, in the form that its kernel takes.
//
// Rows of float32 are multiplied by the weights that the codes stand for. Rows of integers are
// multiplied by the codes themselves, one group at a time:
//
//   sums[m..., g, n] = starts[m..., g] + sum over k of rows[m..., g, k] * codes[g, k, n]
//
// BlockFormat::add_group then corrects each of those by the group's offset, and multiplies it by
// the scales of the row and of the weights.
#pragma once

#include "ops/quantized/block_quantization.hpp"

namespace ingot {

/// The operands' positions. Those that a product has no use for are zeros.
enum GroupedOperand : uint8_t {
  /// float32, int8 or int16 [m..., g, k].
  kRows,
  /// float32 [m..., g], as are the sums. The starts are int32. With `scales_superblocks`, the sums
  /// are int16.
  kRowScales,
  kRowStarts,
  kRowSums,
  /// Planar bytes [g, j, n]. Codes of 8 bits are signed if they are multiplied as int8.
  kWeightCodes,
  /// [g, n], as are the offsets unless they are packed.
  kWeightScales,
  kWeightOffsets,
  /// [superblocks, n]. Only a format with a second level of scales has these two.
  kSuperScales,
  kSuperOffsets,
};

/// Whether weights of that format have this part.
bool format_has(const BlockFormat& format, GroupedOperand which);
/// The type that a record has for a part other than the codes.
DType type_in_record(const BlockFormat& format, GroupedOperand which);
/// So many groups share an element of a part.
int groups_sharing(const BlockFormat& format, GroupedOperand which);
/// The fewest groups that have whole elements of every part.
int groups_in_record(const BlockFormat& format);

namespace composites {

struct GroupedProduct final : Composite {
  GroupedProduct(const BlockFormat& format, DType multiplied, int panel_width, int record_bytes,
                 bool scales_superblocks = false)
      : Composite(fmt::format("grouped_product({}, as {}, panel {}, records of {}{})", format.str(),
                              multiplied, panel_width, record_bytes,
                              scales_superblocks ? ", by superblock" : ""),
                  Lowering::Whole),
        format(format),
        multiplied(multiplied),
        panel_width(panel_width),
        record_bytes(record_bytes),
        scales_superblocks(scales_superblocks) {}

  /// Whether the operand is the bytes of its elements, along a further last axis.
  bool is_in_bytes(GroupedOperand which) const {
    return record_bytes > 0 && which > kWeightCodes && format_has(format, which);
  }

  BlockFormat format;
  /// The type that the codes are unpacked to: float32, or an integer that the target multiplies.
  DType multiplied;
  /// The weights are views of panels that hold so many consecutive n, the last padded.
  int panel_width;
  /// Unless this is 0, all parts of a panel are one stream of records, each for a few groups.
  int record_bytes;
  /// A row has one scale in each superblock, and the kernel may sum those whole.
  bool scales_superblocks;
};

}  // namespace composites

/// A group must fill whole words even at 2 bits, and its sum must be exact in float32.
inline bool has_grouped_kernel(int64_t group_size) {
  return group_size % 16 == 0 && group_size <= 256;
}

Value grouped_product(const composites::GroupedProduct& product, const Values& operands);

}  // namespace ingot
