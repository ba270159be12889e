// Weights that are stored as codes of a few bits, with a scale for each group along their last
// axis. Importers and the quantiser describe such weights with a BlockFormat, and
// rewrite/grouped_products.hpp finds the kernel for a product with them.
#pragma once

#include <optional>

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

  /// Of a code, which is unsigned: 2, 4 or 8.
  int bits;
  /// A group fills whole bytes.
  int64_t group_size;
  DType scale_type;
  Order order = Order::Adjacent;
  Offset offset = Offset::None;
  /// The code of 0, where the groups have no offsets.
  int zero = 1 << (bits - 1);

  int codes_in_byte() const { return 8 / bits; }
  int64_t bytes_in_group() const { return group_size / codes_in_byte(); }
  std::string str() const;

  /// The weight that a code stands for. All are float32, as tensors or as registers.
  template <Operand T>
  T weight(const T& code, const T& scale, const T& group_offset) const {
    if (offset == Offset::Minimum) return code * scale + group_offset;
    return (offset == Offset::None ? code - zero : code - group_offset) * scale;
  }
};

struct BlockWeights {
  BlockFormat format;
  /// uint8 [..., groups, bytes in a group].
  Value codes;
  /// [..., groups]. A format with a second level of scales gives a `dequantize_blocks` here.
  Value scales;
  /// Like the scales, but packed zero points are uint8 [..., bytes]. Null if there are none.
  Value offsets = {};

  /// The weights at some positions along one of the leading axes.
  BlockWeights taken(Value positions, int axis) const;
  /// float32 [..., groups]. They are zeros if the format has none.
  Value float_offsets() const;
  /// [..., groups, group size], in the type of the codes.
  Value single_codes() const;
  /// float32 [..., groups, group size].
  Value reals() const;
};

namespace composites {

/// Its operands are the codes, the scales and any offsets.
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
