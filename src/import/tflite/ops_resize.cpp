// Resizing images. Positions are computed in float32, as TFLite does.
#include "import/tflite/operators.hpp"

namespace ingot::tflite {
namespace {

Shape resized_shape(const Op& op) {
  const Shape image = op.input(0, 4).shape();
  const Shape sizes = op.sizes(1);
  if (sizes.size() != 2) fail("the new size must have 2 elements, but has {}", sizes.size());
  for (const Sym& size : joined(sizes, part(image, 1, 3)))
    op.graph().require_le(1, size, "an image must not be empty");
  return {image[0], sizes[0], sizes[1], image[3]};
}

/// Where the result's positions along an axis lie in the input, as a value that broadcasts to it.
Value scaled_positions(const Op& op, const Shape& shape, int axis) {
  Graph& graph = op.graph();
  const Sym trimmed =
      op.option<bool>(op.entry().name == "RESIZE_BILINEAR" ? 2 : 0) ? min(shape[axis] - 1, 1) : 0;
  const bool has_half_pixels = op.option<bool>(op.entry().name == "RESIZE_BILINEAR" ? 3 : 1);
  const auto real = [&](const Sym& size) {
    return cast(dim_value(graph, size - trimmed), DType::F32);
  };
  const Value positions =
      cast(iota(graph, joined(Shape{shape[axis]}, Shape(3 - axis, 1)), 0), DType::F32);
  return (has_half_pixels ? positions + 0.5 : positions) *
         (real(op.input(0).dim(axis)) / real(shape[axis]));
}

Value inside(const Op& op, Value position, int axis) {
  return minimum(maximum(cast(position, DType::I32), 0),
                 cast(dim_value(op.graph(), op.input(0).dim(axis) - 1), DType::I32));
}

Value sample(const Op& op, const Shape& shape, Value y, Value x) {
  return gather(op.input(0), shape,
                [&](const Index& i) { return std::vector<GatherIndex>{i[0], y, x, i[3]}; });
}

Value resize_nearest_neighbor_op(Op& op) {
  const Shape shape = resized_shape(op);
  const auto nearest = [&](int axis) {
    const Value at = scaled_positions(op, shape, axis);
    return inside(op,
                  op.option<bool>(0)
                      ? floor(at) + cast(greater_equal(at - floor(at), 0.5), DType::F32)
                      : floor(at),
                  axis);
  };
  const Value y = nearest(1);
  return sample(op, shape, y, nearest(2));
}

struct Neighbours {
  std::array<Value, 2> positions;
  std::array<Value, 2> weights;
};

Neighbours real_neighbours(const Op& op, const Shape& shape, int axis) {
  const Value at = scaled_positions(op, shape, axis) - (op.option<bool>(3) ? 0.5 : 0);
  const Value before = inside(op, floor(at), axis);
  const Value share = at - cast(before, DType::F32);
  return {{before, inside(op, ceil(at), axis)}, {1 - share, share}};
}

/// Quantised images are resized with ten bits behind the point.
Neighbours fixed_neighbours(const Op& op, const Shape& shape, int axis) {
  constexpr int kOne = 1 << 10;
  const Sym trimmed = op.option<bool>(2) ? min(shape[axis] - 1, 1) : 0;
  const Sym count = shape[axis] - trimmed;
  const Sym step = ((op.input(0).dim(axis) - trimmed) * kOne + count / 2) / count;
  const Value at = iota(
      op.graph(), joined(Shape{shape[axis]}, Shape(3 - axis, 1)),
      [&](const Index& i) { return i[0] * step + (op.option<bool>(3) ? step / 2 - kOne / 2 : 0); });
  const Value before = inside(op, at >> 10, axis);
  const Value share = at - cast(before, DType::I64) * kOne;
  return {{before, inside(op, (at + (kOne - 1)) >> 10, axis)}, {kOne - share, share}};
}

Value resize_bilinear_op(Op& op) {
  const Shape shape = resized_shape(op);
  const DType type = op.input(0).dtype();
  const bool is_fixed = is_signed_integer(type);
  const Neighbours rows = (is_fixed ? fixed_neighbours : real_neighbours)(op, shape, 1);
  const Neighbours columns = (is_fixed ? fixed_neighbours : real_neighbours)(op, shape, 2);
  Value total;
  for (const int x : {0, 1}) {
    for (const int y : {0, 1}) {
      const Value term = cast(sample(op, shape, rows.positions[y], columns.positions[x]),
                              rows.weights[y].dtype()) *
                         rows.weights[y] * columns.weights[x];
      total = total ? total + term : term;
    }
  }
  if (is_fixed)
    return map(total, [&](Expr e) { return cast((e + (1 << 19) + (e >> 63)) >> 20, type); });
  return cast(is_float(type) ? total : total + 0.5, type);
}

}  // namespace

Family resize_operators() {
  return {
      {"RESIZE_BILINEAR", resize_bilinear_op, Quantized::Moved},
      {"RESIZE_NEAREST_NEIGHBOR", resize_nearest_neighbor_op, Quantized::Moved},
  };
}

}  // namespace ingot::tflite
