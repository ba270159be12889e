// Quantised operators: the standard ones, and those of ONNX Runtime.
#include "base/text.hpp"
#include "import/onnx/fused.hpp"
#include "import/onnx/quantized.hpp"
#include "import/onnx/window.hpp"
#include "ops/quantized/grouped_product.hpp"

namespace ingot::onnx {
namespace {

/// An attribute that names a type, where 0 stands for none.
DType type_or(Op& op, std::string_view name, DType otherwise) {
  return op.integer(name, 0) == 0 ? otherwise : op.dtype(name);
}

Quantization declared_quantization(Op& op) {
  return {op.input(1), op.optional_input(2), op.integer("axis", 1), op.integer("block_size", 0)};
}

Value quantize_linear_op(Op& op) {
  const Quantization q = declared_quantization(op);
  const DType type = type_or(op, "output_dtype", q.zero_point ? q.zero_point.dtype() : DType::U8);
  // The scale's type is the precision, unless that type can't hold a quotient.
  const DType scale_type = q.scale.dtype();
  const bool divides = is_float(scale_type) && bit_width(scale_type) >= 16;
  const DType precision = type_or(op, "precision", divides ? scale_type : working_type(scale_type));
  return quantize(op.input(0), q, type, precision, op.flag("saturate", true));
}

/// Whether these are weights whose blocks are worth packing for a grouped kernel.
bool packs_into_blocks(Value x, int64_t block_size) {
  return x.node().is_fixed && is_integer(x.dtype()) && bit_width(x.dtype()) <= 8 &&
         block_size > 0 && has_grouped_kernel(block_size);
}

/// A matrix of weights with several blocks along an axis. Null for any other tensor.
Value matrix_in_blocks(Value x, const Quantization& q) {
  if (x.rank() != 2 || !packs_into_blocks(x, q.block_size)) return {};
  const int axis = normalize_axis(q.axis, 2);
  Shape blocks = x.shape();
  blocks[axis] = ceil_div(blocks[axis], q.block_size);
  if (!provably_le(2, blocks[axis]) || q.scale.shape() != blocks ||
      (q.zero_point && q.zero_point.shape() != blocks))
    return {};
  const auto turned = [&](Value y) { return y && axis == 0 ? transpose(y, {1, 0}) : y; };
  return turned(dequantize_blocks(
      pack_blocks(turned(x), turned(q.scale), turned(q.zero_point), q.block_size), x.dim(axis)));
}

Value dequantize_linear_op(Op& op) {
  const Value x = op.input(0);
  const Quantization q = declared_quantization(op);
  if (q.zero_point && q.zero_point.dtype() != x.dtype()) {
    fail("{} and its zero point {} must have one type", x.type(), q.zero_point.type());
  }
  op.declare_output(0, type_or(op, "output_dtype", op.declared_type(1)));
  const DType type = type_or(op, "output_dtype", q.scale.dtype());
  const Value matrix =
      is_float(type) ? matrix_in_blocks(x, {op.held_input(1), q.zero_point, q.axis, q.block_size})
                     : Value();
  return matrix ? cast(matrix, type) : dequantize(x, q, type);
}

Values dynamic_quantize_linear_op(Op& op) {
  const Value x = op.float_input(0);
  const Quantization q = fitted_quantization(x);
  return {quantize(x, q, DType::U8), q.scale, q.zero_point};
}

// Integer products.

/// A product of integer matrices. Their scales and zero points have one element, or one for each
/// row of the left matrix or each column of the right.
class IntegerProduct {
 public:
  IntegerProduct(Value a, Value a_zero_point, Value b, Value b_zero_point) {
    if (a.rank() == 0 || b.rank() == 0) fail("can't multiply {} by {}", a.type(), b.type());
    if (a.rank() == 1) added_axes_.push_back(-2);
    if (b.rank() == 1) added_axes_.push_back(-1);
    a_ = a.rank() == 1 ? unsqueeze(a, {0}) : a;
    b_ = b.rank() == 1 ? unsqueeze(b, {1}) : b;
    sums_ = integer_matmul(a_, for_rows(a_zero_point), b_, for_columns(b_zero_point));
  }

  Value sums() const { return squeeze(sums_, added_axes_); }

  /// What a sum is to be multiplied by, in float32.
  Value scale(Value a_scale, Value b_scale) const {
    const Value both = widen(for_rows(a_scale)) * widen(for_columns(b_scale));
    return squeeze(broadcast_to(both, sums_.shape()), added_axes_);
  }

 private:
  /// `parameter`, broadcast to `matrix` but for the axis that is summed over.
  static Value across(Value parameter, Value matrix, int summed_axis) {
    Shape shape = matrix.shape();
    shape[matrix.rank() + summed_axis] = 1;
    return product(parameter.shape()) == 1 ? reshape(parameter, {})
                                           : broadcast_to(parameter, shape);
  }

  Value for_rows(Value x) const {
    return x ? across(x.rank() == 1 ? unsqueeze(x, {1}) : x, a_, -1) : x;
  }
  Value for_columns(Value x) const { return x ? across(x, b_, -2) : x; }

  Value a_;
  Value b_;
  Value sums_;
  /// Those that made matrices of vectors.
  Axes added_axes_;
};

Value matmul_integer_op(Op& op) {
  return IntegerProduct(op.input(0), op.optional_input(2), op.input(1), op.optional_input(3))
      .sums();
}

/// `sums` times `scale`, quantised with the scale at `position` and the zero point after it.
Value requantized(Op& op, Value sums, Value scale, int position) {
  op.input(position + 1);
  const Quantization y = per_tensor(op, position);
  return requantize(sums, scale / widen(y.scale), y.zero_point);
}

Value qlinear_matmul_op(Op& op) {
  const IntegerProduct y(op.input(0), op.input(2), op.input(3), op.input(5));
  return requantized(op, y.sums(), y.scale(op.float_input(1), op.float_input(4)), 6);
}

Value qgemm_op(Op& op) {
  const auto matrix = [&](int position, std::string_view transposed) {
    const Value x = op.input(position);
    if (x.rank() != 2) fail("{} is not a matrix", x.type());
    return op.flag(transposed) ? transpose(x, {1, 0}) : x;
  };
  const IntegerProduct y(matrix(0, "transA"), op.input(2), matrix(3, "transB"), op.input(5));
  Value sums = y.sums();
  if (const Value bias = op.optional_input(6)) sums = sums + broadcast_to(bias, sums.shape());
  const Value scale = y.scale(op.float_input(1) * op.real("alpha", 1), op.float_input(4));
  return op.optional_input(7) ? requantized(op, sums, scale, 7) : cast(sums, DType::F32) * scale;
}

/// `y` plus the optional bias at `position`, which has an element for each column.
Value with_column_bias(Op& op, Value y, int position) {
  const Value bias = op.optional_input(position);
  return bias ? y + broadcast_to(widen(bias), y.shape()) : y;
}

Value matmul_integer_to_float_op(Op& op) {
  const Value y = quantized_matmul(op.input(0), {op.float_input(2), op.optional_input(4)},
                                   op.input(1), {op.float_input(3), op.optional_input(5)});
  return cast(with_column_bias(op, y, 6), op.input(3).dtype());
}

Value dynamic_quantize_matmul_op(Op& op) {
  const Value y =
      dynamic_matmul(op.float_input(0), op.input(1), {op.float_input(2), op.optional_input(3)});
  return cast(with_column_bias(op, y, 4), op.input(2).dtype());
}

/// A parameter of `weights` with one element or one for each output channel, in `rank` axes.
Value for_filters(Value parameter, Value weights, int rank) {
  if (product(parameter.shape()) == 1) return reshape(parameter, {});
  require_shape(parameter, {weights.dim(0)}, "a scale or zero point of the weights");
  return with_trailing_axes(parameter, rank);
}

Value convolve_integers(Op& op, Value x, Value x_zero_point, Value weights,
                        Value weights_zero_point) {
  const Window window = sliding_window(op, x, kernel_of(op, x, weights));
  if (weights_zero_point)
    weights_zero_point = for_filters(weights_zero_point, weights, weights.rank());
  return integer_convolution(x, x_zero_point, weights, weights_zero_point, window,
                             op.positive("group", 1));
}

Value conv_integer_op(Op& op) {
  return convolve_integers(op, op.image_input(0), op.optional_scalar(2), op.input(1),
                           op.optional_input(3));
}

Value convolve_quantized(Op& op, Value image) {
  const Quantization x = per_tensor(op, 1);
  const Value weights = op.input(3);
  Value sums = convolve_integers(op, image, x.zero_point, weights, op.input(5));
  if (const Value bias = op.optional_input(8)) sums = sums + per_channel(bias, sums, "the bias");
  const Value weights_scale = for_filters(op.float_input(4), weights, weights.rank() - 1);
  return requantized(op, sums, widen(x.scale) * widen(weights_scale), 6);
}

Value qlinear_conv_op(Op& op) {
  const bool channels_last = !op.node().domain.empty() && op.flag("channels_last");
  return on_image(op, channels_last, [&](Value image) { return convolve_quantized(op, image); });
}

// Weights in blocks.

/// The zero point of packed data that states none.
Value middle_of(Op& op, int bits) {
  return constant(op.graph(), Scalar(DType::U8, 1 << (bits - 1)));
}

/// The matrix [k, n] of weights whose blocks are scattered by `groups`, or have no kernel.
/// `bytes` are [n, blocks * bytes in a block].
Value irregular_matrix(Op& op, Value bytes, const BlockWeights& weights, int64_t depth,
                       Value groups) {
  // Vectors run along the columns.
  const auto transposed = [](Value x) { return stored(transpose(x, {1, 0})); };
  const int bits = weights.format.bits;
  Quantization q{transposed(weights.scales),
                 weights.offsets ? transposed(weights.float_offsets()) : Value(), 0,
                 weights.format.group_size};
  if (groups) {
    if (groups.rank() != 1) fail("'g_idx' must be a vector, but is {}", groups.type());
    op.graph().require_le(depth, groups.dim(0), "'g_idx' must have at least K elements");
    const auto of_each_row = [&](Value x) {
      return x ? take(x, slice(groups, 0, 0, depth), 0) : x;
    };
    q = {of_each_row(q.scale), of_each_row(q.zero_point), 0, 1};
  }
  if (!q.zero_point) q.zero_point = middle_of(op, bits);
  return dequantize(unpack(transposed(bytes), 0, bits, depth), q);
}

Value matmul_n_bits_op(Op& op) {
  const Value a = op.float_input(0);
  const int bits = packed_bits(op, "bits", 4);
  const int64_t depth = op.positive("K");
  const int64_t columns = op.positive("N");
  const int64_t block_size = op.positive("block_size");
  const Sym blocks = ceil_div(depth, block_size);
  const Sym block_bytes = ceil_div(Sym(block_size) * bits, 8);
  const bool may_round = may_round_input(op);
  if (op.flag("weight_prepacked"))
    fail("weights that are packed for ONNX Runtime's CUDA kernels are not supported");

  // The file has a row for each column of the product.
  const auto rows_of = [&](Value x, const Sym& length, std::string_view what) {
    op.graph().require_equal(
        product(x.shape()), length * columns,
        fmt::format("{} must have {} rows of {}, but is {}", what, columns, length, x.type()));
    return reshape(x, {columns, length});
  };
  const Value bytes = rows_of(op.input(1), blocks * block_bytes, "'B'");
  const Value scales = rows_of(op.table_input(2), blocks, "'scales'");
  Value zero_points = op.held_input(3);
  if (zero_points) {
    zero_points =
        rows_of(zero_points, is_float(zero_points.dtype()) ? blocks : ceil_div(blocks * bits, 8),
                "'zero_points'");
  }
  const BlockWeights weights{n_bits_format(bits, block_size, scales, zero_points),
                             reshape(bytes, {columns, blocks, block_bytes}), scales, zero_points};

  op.graph().require_equal(a.dim(-1), depth,
                           fmt::format("can't multiply {} by {} rows", a.type(), depth));
  Value rows = view(widen(a), joined(part(a.shape(), 0, a.rank() - 1), Shape{depth}),
                    [](const Index& i) { return i; });
  const Value groups = op.optional_input(4);
  const bool is_regular = !groups && has_grouped_kernel(block_size);
  const bool takes_bytes = is_regular && may_round;
  if (takes_bytes) rows = round_to_bytes(rows, block_size);
  const Value matrix = is_regular ? transpose(dequantize_blocks(weights, depth), {1, 0})
                                  : irregular_matrix(op, bytes, weights, depth, groups);
  // Where halves stay halves, tensor cores need weights of that type too.
  const Value y = matmul(rows, takes_bytes ? matrix : widen(cast(matrix, a.dtype())));
  return cast(with_column_bias(op, y, 5), a.dtype());
}

/// What the 16 codes of bitsandbytes' FP4 or NF4 stand for.
Value bnb4_levels(Op& op) {
  static constexpr std::array<std::array<float, 16>, 2> kLevels{{
      {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192, -2.0F / 3,
       -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
      {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
       0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
  }};
  const int64_t type = op.integer("quant_type");
  if (type != 0 && type != 1) fail("'quant_type' must be 0 or 1, but is {}", type);
  const Tensor levels(DType::F32, {16});
  std::ranges::copy(kLevels[type], levels.elements<float>().begin());
  return constant(op.graph(), levels);
}

Value matmul_bnb4_op(Op& op) {
  const Sym depth = op.positive("K");
  const Sym columns = op.positive("N");
  // The file runs through [n, k], with an element of `flat` for each `run` of weights.
  const auto for_each_weight = [&](Value flat, int64_t run, std::string_view what) {
    const Sym count = ceil_div(depth * columns, run);
    op.graph().require_equal(
        product(flat.shape()), count,
        fmt::format("{} must have {} elements, but is {}", what, count, flat.type()));
    if (depth % run != 0) {
      return view(reshape(flat, {count}), {depth, columns},
                  [&](const Index& i) { return Index{(i[1] * depth + i[0]) / run}; });
    }
    // Vectors run along the columns.
    return view(stored(transpose(reshape(flat, {columns, depth / run}), {1, 0})), {depth, columns},
                [&](const Index& i) { return Index{i[0] / run, i[1]}; });
  };
  if (op.input(1).dtype() != DType::U8) fail("'B' must be uint8, but is {}", op.input(1).type());
  // The first code of a byte has its high bits.
  const Value shifts = iota(op.graph(), {depth, columns},
                            [&](const Index& i) { return (i[1] * depth + i[0] + 1) % 2 * 4; });
  const Value codes = map({for_each_weight(op.input(1), 2, "'B'"), shifts}, [](const Exprs& e) {
    return cast(e[0], DType::I32) >> cast(e[1], DType::I32) & 15;
  });
  const Value weights =
      take(bnb4_levels(op), codes, 0) *
      widen(for_each_weight(op.table_input(2), op.positive("block_size"), "'absmax'"));
  op.ignore({"training_mode"});
  const Value a = op.float_input(0);
  return cast(matmul(widen(a), op.flag("transB", true) ? weights : transpose(weights, {1, 0})),
              a.dtype());
}

/// Gathers first, so that only what is wanted is dequantised.
Value gather_block_quantized_op(Op& op) {
  const Value data = op.input(0);
  const Value scales = op.float_input(2);
  const Value zero_points = op.optional_input(3);
  const int axis = normalize_axis(op.integer("gather_axis", 0), data.rank());
  const int blocked_axis = normalize_axis(op.integer("quantize_axis", 1), data.rank());
  const int64_t block_size = op.positive("block_size", 128);
  const int bits = packed_bits(op, "bits", 4);
  const bool is_packed = data.dtype() == DType::U8;
  if (is_packed && (blocked_axis != data.rank() - 1 || axis == blocked_axis)) {
    fail("uint8 data must be quantised along its last axis, and gathered along another");
  }
  const Sym length = data.dim(blocked_axis) * (is_packed ? 8 / bits : 1);
  Shape blocks = data.shape();
  blocks[blocked_axis] = ceil_div(length, block_size);
  require_shape(scales, blocks, "'scales'");
  if (is_packed) blocks.back() = ceil_div(blocks.back() * bits, 8);
  if (zero_points) require_shape(zero_points, blocks, "'zero_points'");

  const Value indices = wrap_negative(op.index_input(1), data.dim(axis));
  const auto rows_from = [&](const BlockWeights& table) {
    return cast(dequantize_blocks(table.taken(indices, axis), length), scales.dtype());
  };
  if (is_packed && has_grouped_kernel(block_size) && length % block_size == 0) {
    const BlockFormat format = n_bits_format(bits, block_size, scales, zero_points);
    const Shape bytes = joined(scales.shape(), Shape{format.bytes_in_group()});
    if (format.offset != BlockFormat::Offset::FloatZeroPoint)
      return rows_from({format, reshape(data, bytes), scales, zero_points});
  }
  if (!is_packed && packs_into_blocks(data, block_size) && blocked_axis == data.rank() - 1 &&
      axis != blocked_axis && (!zero_points || zero_points.dtype() == data.dtype()))
    return rows_from(pack_blocks(data, scales, zero_points, block_size));

  const auto parameter = [&](Value x) {
    return x ? take(x, axis == blocked_axis ? indices / block_size : indices, axis) : x;
  };
  Value rows = take(data, indices, axis);
  Quantization q{parameter(scales), parameter(zero_points), 0, 1};
  if (axis != blocked_axis) {
    q.axis = blocked_axis < axis ? blocked_axis : blocked_axis - data.rank();
    q.block_size = block_size;
  }
  if (is_packed) {
    rows = unpack(rows, -1, bits, length);
    q.zero_point =
        zero_points ? unpack(q.zero_point, -1, bits, scales.dim(-1)) : middle_of(op, bits);
  }
  return dequantize(rows, q, scales.dtype());
}

}  // namespace

Quantization per_tensor(Op& op, int position) {
  op.float_input(position);
  return {op.optional_scalar(position), op.optional_scalar(position + 1)};
}

Quantization fitted_quantization(Value x) {
  const auto extreme = [&](ScalarOp which) {
    return compute_pair(which, reduce(x, which, sequence(0, x.rank())), 0);
  };
  const Value low = extreme(ScalarOp::Min);
  const Value high = extreme(ScalarOp::Max);
  const Value scale = where(equal(low, high), 1, (high - low) / 255);
  return {scale, quantize(-low, {scale}, DType::U8)};
}

Value quantized_matmul(Value a, const Quantization& of_a, Value b, const Quantization& of_b) {
  const IntegerProduct y(a, of_a.zero_point, b, of_b.zero_point);
  return cast(y.sums(), DType::F32) * y.scale(of_a.scale, of_b.scale);
}

Value dynamic_matmul(Value a, Value b, const Quantization& of_b) {
  const Quantization of_a = fitted_quantization(a);
  return quantized_matmul(quantize(a, of_a, DType::U8), of_a, b, of_b);
}

int packed_bits(Op& op, std::string_view name, int otherwise) {
  const int64_t bits = op.integer(name, otherwise);
  if (bits != 2 && bits != 4 && bits != 8)
    fail("{} is {}, but must be 2, 4 or 8", quote(name), bits);
  return static_cast<int>(bits);
}

BlockFormat n_bits_format(int bits, int64_t block_size, Value scales, Value zero_points) {
  using enum BlockFormat::Offset;
  return {.bits = bits,
          .group_size = block_size,
          .scale_type = scales.dtype(),
          .offset = !zero_points                    ? None
                    : is_float(zero_points.dtype()) ? FloatZeroPoint
                                                    : PackedZeroPoint};
}

bool may_round_input(Op& op) {
  constexpr int kInt8Accuracy = 4;
  return op.integer("accuracy_level", 0) == kInt8Accuracy;
}

Family quantized_operators() {
  return {
      {"ConvInteger", conv_integer_op},
      {"DequantizeLinear", dequantize_linear_op},
      {"DynamicQuantizeLinear", dynamic_quantize_linear_op},
      {"MatMulInteger", matmul_integer_op},
      {"QLinearConv", qlinear_conv_op},
      {"QLinearMatMul", qlinear_matmul_op},
      {"QuantizeLinear", quantize_linear_op},
      {"com.microsoft.DequantizeLinear", dequantize_linear_op},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul_op},
      {"com.microsoft.GatherBlockQuantized", gather_block_quantized_op},
      {"com.microsoft.MatMulBnb4", matmul_bnb4_op,
       "The weights stay in 4 bits, and each call widens them."},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float_op},
      {"com.microsoft.MatMulNBits", matmul_n_bits_op,
       "Rounds its input to int8 at `accuracy_level` 4, and computes in float32 at any other."},
      {"com.microsoft.QGemm", qgemm_op},
      {"com.microsoft.QLinearConv", qlinear_conv_op},
      {"com.microsoft.QuantizeLinear", quantize_linear_op},
  };
}

}  // namespace ingot::onnx
