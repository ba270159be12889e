// Composites for numbers that are stored in few bits, as real = (stored - zero_point) * scale.
#pragma once

#include "base/narrow_float.hpp"
#include "ops/composites.hpp"

namespace ingot {

inline bool is_byte(DType type) { return type == DType::I8 || type == DType::U8; }

/// Keeps the float `x` between the finite extremes of the narrow float `type`. NaN stays.
template <Operand T>
T clamp_to_range(const T& x, DType type) {
  const NarrowFloat format = narrow_float(type);
  const double largest = format.decode(format.largest);
  return minimum(maximum(x, format.is_scale() ? format.decode(0) : -largest), largest);
}

/// Each parameter has one element; or with no `block_size`, one for each position along `axis`; or
/// with one, the tensor's shape with an element for each block along `axis`.
struct Quantization {
  Value scale;
  /// Null stands for 0.
  Value zero_point = {};
  int64_t axis = 0;
  int64_t block_size = 0;
};

namespace composites {

/// The operands of this and the next are the tensor, the scale and the zero point.
struct Quantize final : Composite {
  explicit Quantize(DType precision)
      : Composite(fmt::format("quantize(in {})", precision)), precision(precision) {}

  DType precision;
};

struct Dequantize final : Composite {
  Dequantize(int64_t axis, int64_t block_size)
      : Composite(fmt::format("dequantize(axis {}, blocks of {})", axis, block_size)),
        axis(axis),
        block_size(block_size) {}

  int64_t axis;
  int64_t block_size;
};

struct Requantize final : Composite {
  Requantize() : Composite("requantize") {}
};

struct LessZeroPoint final : Composite {
  LessZeroPoint() : Composite("less_zero_point") {}
};

/// A matmul or a convolution of two LessZeroPoints.
struct IntegerProduct final : Composite {
  using Composite::Composite;
};

}  // namespace composites

/// x / scale + zero_point, divided in the float type `precision` and rounded to nearest even.
/// Integers always saturate.
Value quantize(Value x, const Quantization& quantization, DType type, DType precision = DType::F32,
               bool saturate = true);
/// Computed in float32, and then rounded to `type`.
Value dequantize(Value x, const Quantization& quantization, DType type = DType::F32);

/// round(float32(sums) * multiplier) + zero_point, saturated to the integer type of the zero point.
/// Ties go to the even neighbour. The operands broadcast.
Value requantize(Value sums, Value multiplier, Value zero_point);

/// The first `count` uint8 fields of `bits` bits that `bytes` hold along `axis`, low bits first.
Value unpack(Value bytes, int axis, int bits, const Sym& count);

/// x - zero_point in int32. A contraction of two such values multiplies the stored bytes.
Value less_zero_point(Value x, Value zero_point);

/// A value as (stored - zero_point) * scale. All three have its shape, but the scale may be null.
struct Affine {
  Value stored;
  Value zero_point;
  Value scale;
};
/// Whether `node` dequantises, or takes the zero point from an operand of an integer product.
bool is_affine(const Node& node);
Affine affine_parts(const Node& node);

/// Exact products in int32, of operands less their zero points. A zero point broadcasts to its
/// operand, and may be null.
Value integer_matmul(Value a, Value a_zero_point, Value b, Value b_zero_point);
Value integer_convolution(Value image, Value image_zero_point, Value weights,
                          Value weights_zero_point, const Window& window, int64_t groups);

}  // namespace ingot
