// Weights that are stored as codes of a few bits, with a scale for each group along their last
// axis. Importers and the quantiser describe such weights with a BlockFormat, and
// rewrite/weights/grouped_products.hpp finds the kernel for a product with them.
#pragma once

#include <optional>
#include <vector>

#include "graph/composite.hpp"

namespace ingot {

struct BlockFormat {
  /// Which of a group's codes share a byte. The first of them has the lowest bits.
  enum class Order : uint8_t {
    /// Neighbours do, as in ONNX.
    Adjacent,
    /// In a group of n bytes, byte j holds the codes j, j + n and so on.
    Planar,
  };

  /// What each group has besides its scale.
  enum class Offset : uint8_t {
    /// Nothing: a weight is (code - zero) * scale.
    None,
    /// A code in place of `zero`. Those of neighbouring groups share a byte.
    PackedZeroPoint,
    /// A float in place of `zero`.
    FloatZeroPoint,
    /// A float: a weight is code * scale + minimum.
    Minimum,
  };

  /// Some of the bits of all a group's codes. A code of 5 bits doesn't divide a byte, so a group of
  /// those is a plane of their low 4 bits, and then a plane of their highest.
  struct Plane {
    int bits;
    /// The place of those bits in a code.
    int shift;
    int64_t first_byte;
    int64_t bytes;
  };

  /// Of a code, which is unsigned: from 2 to 8. Codes with several planes are planar, and their
  /// zero points are not packed.
  int bits;
  /// Each plane of a group fills whole bytes.
  int64_t group_size;
  /// Of the floats among the scales.
  DType scale_type;
  Order order = Order::Adjacent;
  Offset offset = Offset::None;
  /// The code of 0, where the groups have no offsets.
  int zero = 1 << (bits - 1);
  /// Unless this is 0, there is a second level of scales. The groups' scales and offsets are then
  /// int8, and so many groups share a float that multiplies their scales, and one for their
  /// offsets.
  int groups_in_superblock = 0;

  /// One for each power of two in `bits`, the widest first.
  std::vector<Plane> planes() const;
  /// Of the narrowest plane.
  int codes_in_byte() const { return 8 / (bits & -bits); }
  int64_t bytes_in_group() const { return group_size * bits / 8; }
  /// Of a superblock, or else of a group.
  int64_t elements_in_block() const { return group_size * std::max(groups_in_superblock, 1); }
  std::string str() const;

  /// The weight that a code stands for. All are float32, as tensors or as registers.
  template <Operand T>
  T weight(const T& code, const T& scale, const T& group_offset) const {
    if (offset == Offset::Minimum) return code * scale + group_offset;
    return (offset == Offset::None ? code - zero : code - group_offset) * scale;
  }

  /// Adds a group's share to a product with a row of integers. `products` is the sum of those times
  /// the codes, less `zero` if the groups have no offsets, and `row_sum` that of the integers
  /// alone.
  template <Operand T>
  T add_group(T total, T products, const T& row_sum, const T& row_scale, const T& scale,
              const T& group_offset) const {
    if (offset == Offset::Minimum) {
      total = fma(row_sum * row_scale, group_offset, total);
    } else if (offset != Offset::None) {
      products = fma(row_sum, -group_offset, products);
    }
    return fma(products, scale * row_scale, total);
  }
  /// The terms that this adds to the total.
  int terms_in_group() const { return offset == Offset::Minimum ? 2 : 1; }
};

struct BlockWeights {
  BlockFormat format;
  /// uint8 [..., groups, bytes in a group].
  Value codes;
  /// [..., groups].
  Value scales;
  /// Like the scales, but packed zero points are uint8 [..., bytes]. Null if there are none.
  Value offsets = {};
  /// [..., superblocks]: the second level of the scales and of the offsets, or null.
  Value super_scales = {};
  Value super_offsets = {};

  /// The weights at some positions along one of the leading axes.
  BlockWeights taken(Value positions, int axis) const;
  /// float32 [..., groups], with both levels.
  Value float_scales() const;
  /// The same. They are zeros if the format has none.
  Value float_offsets() const;
  /// [..., groups, group size], in the type of the codes.
  Value single_codes() const;
  /// float32 [..., groups, group size].
  Value reals() const;
};

namespace composites {

/// Its operands are the parts of BlockWeights that its format has.
struct BlockDequantize final : Composite {
  explicit BlockDequantize(const BlockFormat& format)
      : Composite(fmt::format("block_dequantize({})", format.str())), format(format) {}

  BlockFormat format;
};

struct RoundToBytes final : Composite {
  explicit RoundToBytes(int64_t group_size)
      : Composite(fmt::format("round_to_bytes(groups of {})", group_size)),
        group_size(group_size) {}

  int64_t group_size;
};

}  // namespace composites

/// float32 [..., length]. The last group may hold more than that needs.
Value dequantize_blocks(const BlockWeights& weights, const Sym& length);
/// What `x` dequantises, if it is a result of that.
std::optional<BlockWeights> block_weights_of(Value x);

/// Packs integers of 2, 4 or 8 bits and either sign. The scales and the zero points, which may be
/// null, have an element for each group along the last axis.
BlockWeights pack_blocks(Value integers, Value scales, Value zero_points, int64_t group_size);
/// The bytes of a planar format. `codes` gives so many uint8 codes of each group, from the first.
Value pack_planar(const BlockFormat& format,
                  const std::function<Value(int64_t first, int64_t count)>& codes);

/// Rounds each group along the last axis to multiples of its `byte_scales`. A product of this and
/// of weights in the same groups can run on integers.
Value round_to_bytes(Value x, int64_t group_size);
/// For each group, the scale that takes its largest magnitude to 127.
Value byte_scales(Value groups);
Value reciprocal_or_zero(Value x);
/// Rounds a float32 that is known to fit. Adding this power of two leaves the integer in the low
/// bits.
inline Expr nearest_integer(Expr x, DType type) {
  return cast(bitcast(x + 0x1.8p23, DType::I32), type);
}

/// The last axis as two: the groups, and the elements of each. The last group is padded with 0.
Value in_groups(Value x, int64_t group_size);

}  // namespace ingot
