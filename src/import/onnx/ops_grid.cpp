// Sampling an image at computed points. A point's coordinates go from -1 to 1 across the image,
// and list the last axis first.
#include "import/onnx/operators.hpp"
#include "ops/pixels.hpp"
#include "ops/resample.hpp"

namespace ingot::onnx {
namespace {

Value real_size(Value like, const Sym& size) {
  return cast(dim_value(like.graph(), size), like.dtype());
}

Value affine_grid_op(Op& op) {
  const Value theta = widened(op.float_input(0));
  const Shape size = op.shape_from(op.input(1), "'size'");
  if (size.size() < 3) fail("'size' must be the shape of an image, but is {}", shape_text(size));
  const Shape spatial = part(size, 2);
  const int rank = static_cast<int>(spatial.size());
  require_shape(theta, {size[0], rank, rank + 1}, "'theta'");
  const bool corners = op.flag("align_corners");

  const auto column = [&](int j) { return unsqueeze(at(theta, 2, j), sequence(1, 1 + rank)); };
  Value grid = column(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Value i = cast(iota(op.graph(), {spatial[axis]}, 0), theta.dtype());
    const Value coordinate = corners ? 2 * i / real_size(i, max(spatial[axis] - 1, 1)) - 1
                                     : (2 * i + 1) / real_size(i, spatial[axis]) - 1;
    grid = grid + column(rank - 1 - axis) * with_trailing_axes(coordinate, 1 + rank - axis);
  }
  return cast(grid, op.input(0).dtype());
}

/// Mirrors a position at the centres of the end elements, or else at their outer edges.
Value reflected(Value positions, const Sym& size, bool at_centers) {
  const Value period = dim_value(positions.graph(), at_centers ? max(2 * size - 2, 1) : 2 * size);
  const Value phase = (positions % period + period) % period;
  return minimum(phase, period - phase - (at_centers ? 0 : 1));
}

/// The elements along one axis that a sample reads, on an axis of their own.
struct Taps {
  Value positions;
  Value weights;
};

Taps taps_around(Value source, std::string_view mode, int axes_after) {
  if (mode == "nearest") return {cast(round(source), DType::I64), operand_like(source, 1)};
  const bool cubic = mode.ends_with("cubic");
  const Value offsets = iota(source.graph(), joined(Shape{cubic ? 4 : 2}, Shape(axes_after, 1)),
                             [&](const Index& i) { return i[0] - (cubic ? 1 : 0); });
  const Value positions = floor(source) + cast(offsets, source.dtype());
  return {cast(positions, DType::I64), map(positions - source, [&](Expr distance) {
            return cubic ? cubic_weight(distance, -0.75) : linear_weight(distance);
          })};
}

Value grid_sample_op(Op& op) {
  const Value x = op.image_input(0);
  const Value grid = widened(op.float_input(1));
  const int rank = x.rank() - 2;
  const auto mode = op.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const auto padding = op.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool corners = op.flag("align_corners");
  if (grid.rank() != x.rank()) fail("the grid {} doesn't fit the input {}", grid.type(), x.type());
  const Shape points = part(grid.shape(), 1, 1 + rank);
  require_shape(grid, joined(Shape{x.dim(0)}, points, Shape{rank}), "the grid");

  // All of these broadcast to [batch, channels, points..., taps...].
  Shape shape = joined(part(x.shape(), 0, 2), points, Shape(rank, 1));
  Values positions;
  Value weights = operand_like(grid, 1);
  Value inside = constant(op.graph(), Scalar(DType::Bool, 1));
  for (int axis = 0; axis < rank; ++axis) {
    const Sym& size = x.dim(2 + axis);
    op.graph().require_le(1, size, "the input must not be empty");
    const Value shifted =
        with_trailing_axes(unsqueeze(at(grid, 1 + rank, rank - 1 - axis), {1}), shape.size()) + 1;
    const Value source = corners ? shifted / 2 * real_size(grid, size - 1)
                                 : (shifted * real_size(grid, size) - 1) / 2;
    const Taps taps = taps_around(source, mode, rank - 1 - axis);
    positions.push_back(padding == "reflection" ? reflected(taps.positions, size, corners)
                                                : clamp_to_axis(taps.positions, size));
    if (padding == "zeros") inside = inside & equal(positions.back(), taps.positions);
    weights = weights * taps.weights;
    shape[2 + rank + axis] = taps.positions.dim(2 + rank + axis);
  }

  Value samples = Pixels(x).at(shape, positions);
  if (padding == "zeros") samples = where(inside, samples, 0);
  const Axes tap_axes = sequence(-rank, 0);
  if (mode == "nearest") return squeeze(samples, tap_axes);
  samples = widened(samples);
  return cast(sum(samples * cast(weights, samples.dtype()), tap_axes), x.dtype());
}

}  // namespace

Family grid_operators() {
  return {
      {"AffineGrid", affine_grid_op},
      {"GridSample", grid_sample_op},
  };
}

}  // namespace ingot::onnx
