#include "rewrite/winograd/risk.hpp"

#include <algorithm>
#include <cmath>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "rewrite/weights/exactness.hpp"

namespace ingot::winograd {
namespace {

/// A result's error follows the largest pixel of its tile, so it is at most this many times what it
/// would be among pixels like those of its own window.
constexpr double kWidestRange = 64;
/// This leaves room for the transforms and the weights to enlarge a pixel 2^28 times.
constexpr double kLargestSafePixel = 0x1p100;
constexpr double kMostChannelScale = 0x1p20;

/// Whether one output's filter, though not all zeros, ignores a tap or a channel. What lies there
/// could hide a window of zeros, or an outlier, from the check of the tiles.
bool ignores_inputs(std::span<const float> filter, int taps) {
  std::vector<int> uses_tap(taps);
  bool uses_all_channels = true;
  for (size_t first = 0; first < filter.size(); first += taps) {
    const auto kernel = filter.subspan(first, taps);
    for (int tap = 0; tap < taps; ++tap) uses_tap[tap] |= int{kernel[tap] != 0};
    uses_all_channels &= std::ranges::count(kernel, 0) < taps;
  }
  return contains(uses_tap, 1) && (contains(uses_tap, 0) || !uses_all_channels);
}

/// As integers, magnitudes keep their order, NaN is the largest, and a maximum is one instruction.
template <Operand T>
T ordered_magnitudes(T x) {
  return bitcast(x, DType::I32) & INT32_MAX;
}

Value is_too_wide(Value smallest, Value largest) {
  return ~less_equal(bitcast(largest, DType::F32),
                     minimum(bitcast(smallest, DType::F32) * kWidestRange, kLargestSafePixel));
}

int taps_in_kernel(const Tensor& weights) {
  return weights.size() / (weights.shape()[0] * weights.shape()[1]);
}

}  // namespace

Tensor channel_scales(const Tensor& weights) {
  const int64_t channels = weights.shape()[1];
  const int taps = taps_in_kernel(weights);
  Tensor result(DType::F32, {channels});
  const std::span<float> scales = result.elements<float>();
  std::ranges::fill(scales, 0);
  for (int64_t i = 0; const float x : weights.elements<float>()) {
    float& scale = scales[i++ / taps % channels];
    scale = std::max(scale, std::abs(x));
  }
  const double largest = std::ranges::max(scales);
  for (float& scale : scales) scale = std::max(scale / largest * kMostChannelScale, 1.0);
  return result;
}

bool expects_exact_results(const Tensor& weights) {
  const std::span<const float> all = weights.elements<float>();
  if (look_exact(all)) return true;
  const size_t length = all.size() / weights.shape()[0];
  for (size_t first = 0; first < all.size(); first += length) {
    if (ignores_inputs(all.subspan(first, length), taps_in_kernel(weights))) return true;
  }
  return false;
}

FilterRisk risk_of(Value weights) {
  // This may run in every call, so it passes over the weights only twice.
  enum Finding : uint8_t { kNotZero = 1, kOtherMagnitude = 2, kNoSmallMultiple = 4, kIgnoring = 8 };
  const Value kernels =
      reshape(weights, {weights.dim(0), weights.dim(1), product(part(weights.shape(), 2))});
  const Value of_kernels = reduce(ordered_magnitudes(kernels), ScalarOp::Max, {2});
  const Value of_channels = reduce(of_kernels, ScalarOp::Max, {0});
  const Value largest = bitcast(reduce(of_channels, ScalarOp::Max, {0}), DType::F32);
  // Without its fraction, a float is the power of two below it.
  const Value unit = map(largest, [](Expr x) {
    const Expr power = bitcast(bitcast(x, DType::I32) & (0xff << 23), DType::F32);
    return minimum(maximum(power * std::ldexp(1.0, -kExactBits), 0x1p-149), 1);
  });
  const auto bit = [](Expr holds, int finding) { return cast(holds, DType::I32) * finding; };
  const Value findings = map({kernels, largest, unit}, [&](const Exprs& x) {
    const Expr is_used = not_equal(x[0], 0);
    const Expr multiple = x[0] / x[2];
    return bit(is_used, kNotZero) | bit(is_used & not_equal(abs(x[0]), x[1]), kOtherMagnitude) |
           bit(not_equal(multiple, floor(multiple)), kNoSmallMultiple);
  });

  const Value of_taps = reduce(findings, ScalarOp::Or, {1});
  const Values of_filters{reduce(of_taps, ScalarOp::Or, {1}), reduce(of_taps, ScalarOp::Min, {1}),
                          reduce(of_kernels, ScalarOp::Min, {1})};
  const Value with_ignoring = map(of_filters, [&](const Exprs& x) {
    return x[0] | bit(not_equal(x[0], 0) & (equal(x[1], 0) | equal(x[2], 0)), kIgnoring);
  });
  constexpr int kTrained = kNotZero | kOtherMagnitude | kNoSmallMultiple;
  return {maximum(bitcast(of_channels, DType::F32) / largest * kMostChannelScale, 1),
          ~less(largest, INFINITY) | not_equal(reduce(with_ignoring, ScalarOp::Or, {0}), kTrained)};
}

namespace {

/// Along an axis that isn't transformed, a tile is one window. Its maximum serves both halves of
/// the check, and leaves the axis with one tap.
Value reduce_plain_axes(Value of_pixels, Tiling& tiling) {
  for (int axis = 0; axis < tiling.axes.size(); ++axis) {
    TiledAxis& along = tiling.axes[axis];
    if (along.results > 1 || along.taps() == 1) continue;
    Shape shape = joined(of_pixels.shape(), Shape{along.taps()});
    shape[1 + axis] = tiling.result[2 + axis];
    const auto in_window = [&](Index i) {
      i[1 + axis] = along.pixel(i[1 + axis], 0, 0, i.back());
      return part(i, 0, i.size() - 1);
    };
    of_pixels =
        reduce(view(of_pixels, shape, in_window, Scalar(DType::I32, 0)), ScalarOp::Max, {-1});
    along.window = {1};
  }
  return of_pixels;
}

}  // namespace

Value tiles_at_risk(Value pixels, const FilterRisk& filters, Tiling tiling) {
  const std::vector<TiledAxis>& axes = tiling.axes;
  const int rank = axes.size();
  const auto extreme = [&](ScalarOp op, Value x) {
    return reduce(x, op, sequence(x.rank() - rank, x.rank()));
  };
  const Value of_pixels = reduce_plain_axes(
      reduce(ordered_magnitudes(pixels * filters.channel_scales), ScalarOp::Max, {-1}), tiling);

  const Shape positions = joined(Shape{tiling.result[0]}, part(tiling.result, 2));
  const auto in_window = [&](const Index& i) {
    Index source{i[0]};
    for (int axis = 0; axis < rank; ++axis)
      source.push_back(axes[axis].pixel(0, i[1 + axis], 0, i[1 + rank + axis]));
    return source;
  };
  const Value of_windows =
      extreme(ScalarOp::Max, view(of_pixels, joined(positions, tiling.each(&TiledAxis::taps)),
                                  in_window, Scalar(DType::I32, 0)));
  const auto in_tile = [&](const Index& i) {
    return tiling.locate(i, [&](int axis, const Sym& tile, const Sym& phase) {
      return axes[axis].position(tile, phase, i[1 + 2 * rank + axis]);
    });
  };
  const Value windows = view(of_windows, joined(tiling.tiles(), tiling.each(&TiledAxis::results)),
                             in_tile, Scalar(DType::I32, INT32_MAX));
  const Value smallest = extreme(ScalarOp::Min, windows);

  // A tile may also mix in pixels that are in none of its windows.
  const Shape mixed = tiling.each([](const TiledAxis& axis) {
    return (axis.results - 1) * axis.strands() + axis.pieces() * axis.piece;
  });
  const Value at_risk =
      is_too_wide(smallest, extreme(ScalarOp::Max, pixels_of_tiles(of_pixels, tiling, mixed)));
  return filters.expects_exact_results ? at_risk | filters.expects_exact_results : at_risk;
}

Value largest_magnitude(const Values& x, const std::vector<double>& factors) {
  return map(x, [&](const Exprs& e) {
    Expr largest = ordered_magnitudes(e[0] * factors[0]);
    for (size_t i = 1; i < e.size(); ++i)
      largest = maximum(largest, ordered_magnitudes(e[i] * factors[i]));
    return bitcast(largest, DType::F32);
  });
}

Value filters_at_risk(Value gradient, Value largest_sums) {
  const Value of_taps = reduce(ordered_magnitudes(gradient), ScalarOp::Max, {-1});
  return is_too_wide(
      reduce(of_taps, ScalarOp::Min, sequence(1, of_taps.rank())),
      reduce(ordered_magnitudes(largest_sums), ScalarOp::Max, sequence(1, largest_sums.rank())));
}

}  // namespace ingot::winograd
