// Operators that read an image at places that other tensors give.
#include <cmath>

#include "graph/control.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/window.hpp"
#include "ops/pixels.hpp"
#include "ops/resample.hpp"

namespace ingot::onnx {
namespace {

Value plane_input(Op& op) {
  const Value x = op.float_input(0);
  if (x.rank() != 4)
    fail("the input must be [batch, channels, height, width], but is {}", x.type());
  op.graph().require_le(1, min(x.dim(2), x.dim(3)), "the input must not be empty");
  return x;
}

/// A matrix with `columns` numbers for each region.
Value regions_input(Op& op, int columns) {
  const Value regions = widened(op.float_input(1));
  require_shape(regions, {regions.dim(0), columns}, "'rois'");
  return regions;
}

/// A size that all of the int64 `counts` fit in.
Sym largest_count(Value counts) {
  const Value largest = reduce(counts, ScalarOp::Max, sequence(0, counts.rank()));
  return bind_dim(maximum(largest, 0), "the size of the largest bin");
}

/// What the bins of each region read along one axis, as [regions, bins, taps]. All bins have as
/// many taps as the largest of them needs.
struct BinTaps {
  Value positions;
  Value used;
  Value weights = {};
};

/// Takes the taps of the height (0) or the width (1) to
/// [regions, channels, rows of bins, columns of bins, taps of a row, taps of a column].
Value spread_over_bins(Value x, int axis) { return unsqueeze(x, {1, 3 - axis, 5 - axis}); }

Value read_bins(const Pixels& x, Value images, const BinTaps& rows, const BinTaps& columns) {
  const Shape shape{images.dim(0),         x.channels(),
                    rows.positions.dim(1), columns.positions.dim(1),
                    rows.positions.dim(2), columns.positions.dim(2)};
  return widened(x.at(shape,
                      {spread_over_bins(rows.positions, 0), spread_over_bins(columns.positions, 1)},
                      with_trailing_axes(images, 6)));
}

/// Pools the regions with one of the int64 `sizes` at a time, so that none takes as many taps as a
/// larger one. `pool` gets the image, and some rows of each of the `tables`.
Value in_rounds_by_size(const Pixels& image, const Values& tables, Value sizes,
                        const TensorType& result,
                        const std::function<Value(const Pixels&, const Values&)>& pool) {
  const auto round = [&](Body& body, const Sym&, const Values& carried) {
    const Value is_next = equal(carried[1], reduce(carried[1], ScalarOp::Max, {0}));
    const Value places = true_positions(is_next);
    const Value pooled =
        pool(image.with_data(body.capture(image.data())),
             transformed(tables, [&](Value x) { return take(body.capture(x), places, 0); }));
    const Value left = where(is_next, -1, carried[1]);
    const auto target = [&](const Index& i) {
      return joined(std::vector<GatherIndex>{with_trailing_axes(places, 4)}, part(i, 1));
    };
    return Values{reduce(greater_equal(left, 0), ScalarOp::Or, {0}), left,
                  scatter(carried[2], move_axis(pooled, 1, -1), target)};
  };
  Graph& graph = sizes.graph();
  const Value zeros = move_axis(full(graph, result.shape, {result.dtype, 0}), 1, -1);
  return move_axis(
      repeat_while({greater(dim_value(graph, sizes.dim(0)), 0), sizes, zeros}, round)[2], -1, 1);
}

/// One number for the counts of each region's taps down and across, which may be any floats.
Value size_of_bins(Value down, Value across) {
  return reshape(map({down, across},
                     [](const Exprs& e) {
                       const auto count = [](Expr x) {
                         return minimum(maximum(cast(x, DType::I64), 0), kMaxDim);
                       };
                       return count(e[0]) << 31 | count(e[1]);
                     }),
                 {down.dim(0)});
}

Value both_used(const BinTaps& rows, const BinTaps& columns) {
  return spread_over_bins(rows.used, 0) & spread_over_bins(columns.used, 1);
}

/// The largest of the used taps in each bin, or 0 if it has none.
Value largest_in_bins(Value taps, const BinTaps& rows, const BinTaps& columns) {
  const auto any = [](Value used, int axis) {
    return unsqueeze(reduce(used, ScalarOp::Or, {2}), {1, 3 - axis});
  };
  const Value largest =
      reduce(where(both_used(rows, columns), taps, -HUGE_VAL), ScalarOp::Max, {4, 5});
  return where(any(rows.used, 0) & any(columns.used, 1), largest, 0);
}

/// Where RoiAlign's bins lie along one axis, and how many samples each has. All are [regions, 1,
/// 1].
struct AlignedBins {
  int64_t count;
  int64_t ratio;
  Value start;
  Value size;
  Value samples;
};

AlignedBins aligned_bins(Op& op, Value regions, int axis) {
  const bool centered =
      op.opset() >= 16 && op.choice("coordinate_transformation_mode",
                                    {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const auto edge = [&](int column) {
    const Value scaled = at(regions, 1, column) * op.real("spatial_scale", 1);
    return with_trailing_axes(centered ? scaled - 0.5 : scaled, 3);
  };
  const Value start = edge(1 - axis);
  const Value extent = centered ? edge(3 - axis) - start : maximum(edge(3 - axis) - start, 1);
  const int64_t count = op.positive(axis == 0 ? "output_height" : "output_width", 1);
  const int64_t ratio = op.integer("sampling_ratio", 0);
  if (ratio < 0) fail("the attribute 'sampling_ratio' must not be negative, but is {}", ratio);
  const Value size = extent / count;
  return {count, ratio, start, size,
          ratio > 0 ? full(regions.graph(), start.shape(), Scalar(regions.dtype(), ratio))
                    : ceil(size)};
}

/// The two taps of each of their samples.
BinTaps aligned_taps(const AlignedBins& along, const Sym& size) {
  const auto& [bins, ratio, start, bin_size, samples] = along;
  Graph& graph = start.graph();
  const DType type = start.dtype();
  const Sym most = ratio > 0 ? ratio : largest_count(cast(samples, DType::I64));
  const Value tap = iota(graph, {2 * most}, 0);
  const Value sample = cast(tap / 2, type);
  const Value source = start + cast(iota(graph, {bins, 1}, 0), type) * bin_size +
                       (sample + 0.5) * bin_size / samples;

  // A sample within one element of the image moves onto its edge, and any other is 0.
  const Value end = cast(dim_value(graph, size), type);
  const Value inside = minimum(maximum(source, 0), end - 1);
  const Value position = floor(inside) + cast(tap % 2, type);
  const Value weights =
      where(less(source, -1) | greater(source, end), 0, map(position - inside, linear_weight));
  return {clamp_to_axis(position, size), less(sample, samples), weights};
}

Value roi_align_op(Op& op) {
  const Value x = plane_input(op);
  const Value regions = regions_input(op, 4);
  const Value images = with_shape(op.index_input(2), {regions.dim(0)}, "'batch_indices'");
  const bool takes_largest = op.choice("mode", {"avg", "max"}) == "max";
  const auto pool = [&](const Pixels& image, const Values& own) {
    const AlignedBins down = aligned_bins(op, own[0], 0);
    const AlignedBins across = aligned_bins(op, own[0], 1);
    const BinTaps rows = aligned_taps(down, image.size(0));
    const BinTaps columns = aligned_taps(across, image.size(1));
    const Value taps = spread_over_bins(rows.weights, 0) * spread_over_bins(columns.weights, 1) *
                       read_bins(image, own[1], rows, columns);
    if (takes_largest) return cast(largest_in_bins(taps, rows, columns), x.dtype());
    const Value total = sum(where(both_used(rows, columns), taps, 0), {4, 5});
    return cast(total / unsqueeze(maximum(down.samples * across.samples, 1), {3}), x.dtype());
  };
  const AlignedBins down = aligned_bins(op, regions, 0);
  const AlignedBins across = aligned_bins(op, regions, 1);
  if (down.ratio > 0) return pool(Pixels(x), {regions, images});
  return in_rounds_by_size(Pixels(x), {regions, images}, size_of_bins(down.samples, across.samples),
                           {x.dtype(), {regions.dim(0), x.dim(1), down.count, across.count}}, pool);
}

/// MaxRoiPool's bins, which cover whole elements and may overlap: the first and the end of each.
std::pair<Value, Value> pooled_bins(Op& op, Value regions, int axis, const Sym& size) {
  Graph& graph = regions.graph();
  const int64_t bins = spatial_attribute(op, "pooled_shape", 2, 1)[axis];
  const auto edge = [&](int column) {
    const Value scaled = at(regions, 1, column) * op.real("spatial_scale", 1);
    // Halves go away from zero.
    return map(with_trailing_axes(scaled, 3), [](Expr e) {
      const Expr away = where(less(e, 0), floor(e), ceil(e));
      return where(equal(abs(e - away), 0.5), away, round(e));
    });
  };
  const Value start = edge(2 - axis);
  const Value bin_size = maximum(edge(4 - axis) - start + 1, 1) / bins;
  const Value bin = cast(iota(graph, {bins, 1}, 0), regions.dtype());
  const Value first = clamp_to_axis(start + floor(bin * bin_size), size + 1);
  const Value end = clamp_to_axis(start + ceil((bin + 1) * bin_size), size + 1);
  return {first, end};
}

Value max_roi_pool_op(Op& op) {
  const Value x = plane_input(op);
  const Value regions = regions_input(op, 5);
  if (!op.has("pooled_shape")) fail("the attribute 'pooled_shape' is missing");
  const auto pool = [&](const Pixels& image, const Values& own) {
    const auto taps_along = [&](int axis) {
      const auto [first, end] = pooled_bins(op, own[0], axis, image.size(axis));
      const Value positions = first + iota(first.graph(), {largest_count(end - first)}, 0);
      return BinTaps{clamp_to_axis(positions, image.size(axis)), less(positions, end)};
    };
    const BinTaps rows = taps_along(0);
    const BinTaps columns = taps_along(1);
    const Value taps = read_bins(image, cast(at(own[0], 1, 0), DType::I64), rows, columns);
    return cast(largest_in_bins(taps, rows, columns), x.dtype());
  };
  const auto [top, bottom] = pooled_bins(op, regions, 0, x.dim(2));
  const auto [left, right] = pooled_bins(op, regions, 1, x.dim(3));
  const Value sizes = size_of_bins(reduce(bottom - top, ScalarOp::Max, {1}),
                                   reduce(right - left, ScalarOp::Max, {1}));
  return in_rounds_by_size(Pixels(x), {regions}, sizes,
                           {x.dtype(), {regions.dim(0), x.dim(1), top.dim(1), left.dim(1)}}, pool);
}

/// What each tap of a deformed window reads, as [batch, channels, taps, positions...].
Value deformed_windows(Op& op, Value x, const Window& window) {
  Graph& graph = op.graph();
  const int rank = static_cast<int>(window.size());
  const Shape all = windows(x, window, Scalar(x.dtype(), 0)).shape();
  const Shape places = part(all, 2, 2 + rank);
  const Shape kernel = part(all, 2 + rank);
  const Sym taps = product(kernel);
  const Sym groups = op.positive("offset_group", 1);
  graph.require_equal(x.dim(1) % groups, 0,
                      fmt::format("can't split {} channels into {} groups", x.dim(1), groups));
  const Sym channels = x.dim(1) / groups;

  // All values broadcast to [batch, groups, channels, taps, positions..., corners...].
  const auto per_tap = [&](int position, int count, std::string_view what) {
    require_shape(op.input(position), joined(Shape{x.dim(0), groups * taps * count}, places), what);
    return reshape(widened(op.float_input(position)),
                   joined(Shape{x.dim(0), groups, 1, taps, count}, places, Shape(rank, 1)));
  };
  const Value offsets = per_tap(2, rank, "'offset'");
  Value weights =
      op.optional_input(4) ? at(per_tap(4, 1, "the mask"), 4, 0) : operand_like(offsets, 1);
  Value inside = constant(graph, Scalar(DType::Bool, 1));
  Values positions;
  for (int axis = 0; axis < rank; ++axis) {
    const WindowAxis& along = window[axis];
    const Value regular =
        iota(graph, joined(Shape{taps}, places, Shape(rank, 1)), [&](const Index& i) {
          return i[1 + axis] * along.stride - along.pad_before +
                 delinearize(i[0], kernel)[axis] * along.dilation;
        });
    const Value source = cast(regular, offsets.dtype()) + at(offsets, 4, axis);
    const Value corner = with_trailing_axes(iota(graph, {2}, 0), rank - axis);
    const Value position = floor(source) + cast(corner, source.dtype());
    graph.require_le(1, x.dim(2 + axis), "the input must not be empty");
    positions.push_back(clamp_to_axis(position, x.dim(2 + axis)));
    inside = inside & equal(positions.back(), cast(position, DType::I64));
    weights = weights * map(position - source, linear_weight);
  }

  const Shape shape = joined(Shape{x.dim(0), groups, channels, taps}, places, Shape(rank, 2));
  const Value corners = gather(x, shape, [&](const Index& i) {
    return joined(std::vector<GatherIndex>{i[0], i[1] * channels + i[2]}, positions);
  });
  const Value samples = sum(where(inside, widened(corners) * weights, 0), sequence(-rank, 0));
  return reshape(samples, joined(Shape{x.dim(0), x.dim(1), taps}, places));
}

/// Once the windows are sampled, what is left is a convolution with one tap.
Value deform_conv_op(Op& op) {
  op.float_input(0);
  const Value x = op.image_input(0);
  const Value weights = op.float_input(1);
  const Window window = declared_window(op, kernel_of(op, x, weights));
  const Value samples = deformed_windows(op, x, window);
  const Sym& taps = samples.dim(2);
  Value y = convolution(
      reshape(samples, joined(Shape{x.dim(0), x.dim(1) * taps}, part(samples.shape(), 3))),
      with_trailing_axes(reshape(widened(weights), {weights.dim(0), weights.dim(1) * taps}),
                         x.rank()),
      Window(window.size(), {1}), op.positive("group", 1));
  if (op.optional_input(3)) y = y + per_channel(widened(op.float_input(3)), y, "the bias");
  return cast(y, x.dtype());
}

}  // namespace

Family region_operators() {
  return {
      {"DeformConv", deform_conv_op},
      {"MaxRoiPool", max_roi_pool_op},
      {"RoiAlign", roi_align_op,
       "As in ONNX's tests, `max` takes the largest weighted corner of any sample, not the largest "
       "interpolated sample."},
  };
}

}  // namespace ingot::onnx
