#include "rewrite/winograd/risk.hpp"

#include <algorithm>
#include <cmath>

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot::winograd {
namespace {

/// A result's error follows the largest pixel of its tile, so it is at most this many times what it
/// would be among pixels like those of its own window.
constexpr double kWidestRange = 64;
/// This leaves room for the transforms and the weights to enlarge a pixel 2^28 times.
constexpr double kLargestSafePixel = 0x1p100;
constexpr double kMostChannelScale = 0x1p20;
/// Small multiples of a power of two reach at most so many bits below the largest one's first.
constexpr int kExactBits = 11;

/// Float32 multiplies and sums such weights with small integers exactly. Those that were trained,
/// even in 16 bits, span far more than 12 bits.
bool are_small_multiples(std::span<const float> weights, float largest) {
  const double unit = std::min(std::ldexp(1.0, std::ilogb(largest) - kExactBits), 1.0);
  return std::ranges::all_of(weights, [&](double x) { return x / unit == std::round(x / unit); });
}

bool have_one_magnitude(std::span<const float> weights, float largest) {
  return std::ranges::all_of(weights, [&](float x) { return x == 0 || std::abs(x) == largest; });
}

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
  float largest = 0;
  for (const float x : all) {
    // The transform would spread it to the other taps.
    if (!std::isfinite(x)) return true;
    largest = std::max(largest, std::abs(x));
  }
  if (have_one_magnitude(all, largest) || are_small_multiples(all, largest)) return true;
  const size_t length = all.size() / weights.shape()[0];
  for (size_t first = 0; first < all.size(); first += length) {
    if (ignores_inputs(all.subspan(first, length), taps_in_kernel(weights))) return true;
  }
  return false;
}

FilterRisk risk_of(Value weights) {
  const auto all = [](Value x) { return reduce(x, ScalarOp::And, sequence(0, x.rank())); };
  const auto any = [](Value x, const Axes& axes) { return reduce(x, ScalarOp::Or, axes); };
  const Value kernels =
      reshape(weights, {weights.dim(0), weights.dim(1), product(part(weights.shape(), 2))});
  const Value of_channels = reduce(abs(kernels), ScalarOp::Max, {0, 2});
  const Value largest = reduce(of_channels, ScalarOp::Max, {0});

  const Value are_finite = all(less(abs(weights), INFINITY));
  const Value one_magnitude = all(equal(weights, 0) | equal(abs(weights), largest));
  // Without its fraction, a float is the power of two below it.
  constexpr int64_t kExponent = int64_t{0x7ff} << 52;
  const Value power =
      bitcast(bitcast(cast(largest, DType::F64), DType::I64) & kExponent, DType::F64);
  const Value unit = minimum(power * std::ldexp(1.0, -kExactBits), 1);
  const Value small_multiples = all(map({weights, unit}, [](const Exprs& x) {
    const Expr multiple = cast(x[0], DType::F64) / x[1];
    return equal(multiple, floor(multiple));
  }));

  const Value is_used = not_equal(kernels, 0);
  const Value uses_each_tap = reduce(any(is_used, {1}), ScalarOp::And, {1});
  const Value uses_each_channel = reduce(any(is_used, {2}), ScalarOp::And, {1});
  const Value ignoring = any(is_used, {1, 2}) & ~(uses_each_tap & uses_each_channel);
  return {maximum(of_channels / largest * kMostChannelScale, 1),
          ~are_finite | one_magnitude | small_multiples | any(ignoring, {0})};
}

Value tiles_at_risk(Value pixels, const FilterRisk& filters, const Tiling& tiling) {
  const std::vector<TiledAxis>& axes = tiling.axes;
  const int rank = axes.size();
  const auto extreme = [&](ScalarOp op, Value x) {
    return reduce(x, op, sequence(x.rank() - rank, x.rank()));
  };
  // As integers, magnitudes keep their order, NaN is the largest, and a maximum is one instruction.
  const Value scaled = pixels * filters.channel_scales;
  const Value of_pixels = reduce(bitcast(scaled, DType::I32) & INT32_MAX, ScalarOp::Max, {-1});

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
  const Value smallest = bitcast(extreme(ScalarOp::Min, windows), DType::F32);

  // A tile may also mix in pixels that are in none of its windows.
  const Shape mixed = tiling.each(
      [](const TiledAxis& axis) { return axis.results + axis.pieces() * axis.piece - 1; });
  const Value largest =
      bitcast(extreme(ScalarOp::Max, pixels_of_tiles(of_pixels, tiling, mixed)), DType::F32);
  const Value at_risk = ~less_equal(largest, minimum(smallest * kWidestRange, kLargestSafePixel));
  return filters.expects_exact_results ? at_risk | filters.expects_exact_results : at_risk;
}

}  // namespace ingot::winograd
