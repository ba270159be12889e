// Products, convolutions and Fourier transforms. Images have their channels last.
#include "import/mlir/tosa/common.hpp"
#include "ops/fourier.hpp"
#include "ops/quantized/quantization.hpp"
#include "ops/transposed_convolution.hpp"

namespace ingot::mlir::tosa {
namespace {

/// An operand less its zero point, in the type that the products are added in.
Value factor(const Op& op, Value x, int zero_position) {
  const Value zero = zero_point(op, zero_position, x.dtype());
  const DType type = op.result_type().element;
  if (is_float(x.dtype()) != is_float(type)) fail("{} can't give {}", x.dtype(), type);
  if (is_float(type)) return widen(x);
  if (type != DType::I32 || size_of(x.dtype()) > 1) return cast(x, type) - cast(zero, type);
  const DType byte = is_signed_integer(x.dtype()) ? DType::I8 : DType::U8;
  return less_zero_point(cast(x, byte), cast(zero, byte));
}

Item matmul_op(Op& op) {
  operands(op, 4);
  const Value y = matmul(factor(op, of_rank(op, 0, 3), 2), factor(op, of_rank(op, 1, 3), 3));
  return convert(y, op.result_type().element);
}

/// `convolve` takes the image and the weights, with their channels second.
Item convolution_layer(const Op& op, int rank, const std::function<Value(Value, Value)>& convolve) {
  operands(op, 5);
  // These allow a sum that is less exact.
  op.find("acc_type");
  op.find("local_bound");
  const Value y = move_axis(convolve(move_axis(factor(op, of_rank(op, 0, rank), 3), -1, 1),
                                     move_axis(factor(op, of_rank(op, 1, rank), 4), -1, 1)),
                            1, -1);
  return convert(y + broadcast_to(cast(of_rank(op, 2, 1), y.dtype()), y.shape()),
                 op.result_type().element);
}

template <int kRank>
Item convolution_op(Op& op) {
  return convolution_layer(op, kRank, [&](Value x, Value weights) {
    return convolution(x, weights, window_of(op, part(weights.shape(), 2), true), 1);
  });
}

Item depthwise_op(Op& op) {
  return convolution_layer(op, 4, [&](Value x, Value weights) {
    // From [rows, multiplier, columns, channels].
    const Value by_channel = transpose(weights, {3, 1, 0, 2});
    const Shape& sizes = by_channel.shape();
    const std::optional<int64_t> groups = sizes[0].constant();
    if (!groups) fail("its weights must have a fixed number of channels");
    return convolution(x, reshape(by_channel, {sizes[0] * sizes[1], 1, sizes[2], sizes[3]}),
                       window_of(op, part(sizes, 2), true), *groups);
  });
}

Item transposed_convolution_op(Op& op) {
  const std::vector<int64_t> strides = op.positive("stride", 2, std::nullopt);
  const std::vector<int64_t> margins = op.integers("out_pad", 4);
  return convolution_layer(op, 4, [&](Value x, Value weights) {
    Window window;
    Shape sizes;
    Shape before(2);
    Shape after(2);
    for (int i = 0; i < 2; ++i) {
      const WindowAxis axis{weights.dim(2 + i), strides[i], 1, max(Sym(-margins[2 * i]), 0),
                            max(Sym(-margins[2 * i + 1]), 0)};
      window.push_back(axis);
      sizes.push_back((x.dim(2 + i) - 1) * axis.stride + axis.size - axis.pad_before -
                      axis.pad_after);
      op.graph().require_le(1, min(min(x.dim(2 + i), axis.size), sizes[i]),
                            "the image, the window and the result must not be empty");
      before.push_back(max(Sym(margins[2 * i]), 0));
      after.push_back(max(Sym(margins[2 * i + 1]), 0));
    }
    const Value y = transposed_convolution(x, move_axis(weights, 0, 1), window, 1, sizes);
    return pad(y, before, after, {y.dtype(), 0});
  });
}

/// From and to the parts of [batch, rows, columns]. Of a real image, it keeps half the columns.
Items transform_image(const Op& op, int parts, Direction direction) {
  operands(op, parts);
  op.find("local_bound");
  const DType type = of_rank(op, 0, 3).dtype();
  if (!is_float(type)) fail("its operands must hold floats");
  const Value x = concat(
      transformed(op.uniform(parts), [](const Item& p) { return unsqueeze(widen(p.real), {2}); }),
      2);
  op.graph().require_le(1, min(x.dim(1), x.dim(3)), "the image must not be empty");
  const Value rows =
      slice(fourier_transform(x, direction), 3, 0, parts == 1 ? x.dim(3) / 2 + 1 : x.dim(3));
  const Value y =
      transpose(fourier_transform(transpose(rows, {0, 3, 2, 1}), direction), {0, 3, 1, 2});
  const Item result = from_interleaved(cast(y, type));
  return {result.real, result.imag};
}

Items fft_op(Op& op) {
  return transform_image(op, 2, flag(op, "inverse") ? Direction::Backward : Direction::Forward);
}

Items real_fft_op(Op& op) { return transform_image(op, 1, Direction::Forward); }

}  // namespace

Family layer_operators() {
  return {
      {"tosa.conv2d", convolution_op<4>},
      {"tosa.conv3d", convolution_op<5>},
      {"tosa.depthwise_conv2d", depthwise_op},
      {"tosa.fft2d", fft_op},
      {"tosa.matmul", matmul_op},
      {"tosa.rfft2d", real_fft_op},
      {"tosa.transpose_conv2d", transposed_convolution_op},
  };
}

}  // namespace ingot::mlir::tosa
