#include "rewrite/winograd/tiling.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "rewrite/passes.hpp"

namespace ingot {
namespace winograd {

bool can_transform(const WindowAxis& axis) {
  return provably_lt(axis.stride, axis.size) && (axis.stride == 1 || axis.dilation == 1);
}

namespace {

/// The last two without a stride, if there are any. Transforming a strided axis saves less, and
/// if its strands are long, a second one would leave room for only small tiles.
std::vector<int> axes_to_transform(const Window& window) {
  std::vector<int> found = sequence(0, window.size());
  std::erase_if(found, [&](int axis) { return !can_transform(window[axis]); });
  const auto is_strided = [&](int axis) { return window[axis].stride > 1; };
  if (!std::ranges::all_of(found, is_strided)) std::erase_if(found, is_strided);
  if (found.empty()) return found;
  const WindowAxis& last = window[found.back()];
  const size_t most = last.stride > 1 && provably_lt(3 * last.stride, last.size) ? 1 : 2;
  return part(found, found.size() - std::min(most, found.size()));
}

}  // namespace

Tiling::Tiling(const Window& window, Shape result, int side)
    : axes(transformed(window, [](const WindowAxis& along) { return TiledAxis{along}; })),
      result(std::move(result)) {
  const std::vector<int> chosen = side > 1 ? axes_to_transform(window) : std::vector<int>();
  // Rounding errors multiply across axes. They grow 4.4 times along one axis of 8 places, and 2.2
  // times along each of 6.
  const int most_places = chosen.size() == 1 ? 8 : 6;
  for (const int position : chosen) {
    TiledAxis& axis = axes[position];
    axis.results = side;
    const int taps = axis.taps_in_strand();
    if (side + std::min(taps, side) - 1 > most_places) axis.results /= 2;
    axis.piece = axis.results + taps - 1 <= most_places ? taps : axis.results;
  }
}

Shape Tiling::tiles() const {
  Shape shape{result[0]};
  for (int i = 2; const TiledAxis& axis : axes)
    shape =
        joined(shape, Shape{ceil_div(result[i++], axis.results * axis.phases()), axis.phases()});
  return shape;
}

Shape Tiling::source_tiles() const {
  Shape shape = tiles();
  for (size_t i = 0; i < axes.size(); ++i) {
    shape[1 + 2 * i] = axes[i].source(shape[1 + 2 * i] - 1, axes[i].pieces() - 1) + 1;
    shape[2 + 2 * i] *= axes[i].strands();
  }
  return shape;
}

Index Tiling::locate(const Index& i,
                     const std::function<Sym(int, const Sym&, const Sym&)>& along) const {
  Index found{i[0]};
  for (int axis = 0; axis < axes.size(); ++axis)
    found.push_back(along(axis, i[1 + 2 * axis], i[2 + 2 * axis]));
  return found;
}

Value pixels_of_tiles(Value pixels, const Tiling& tiling, const Shape& reach) {
  const Shape tiles = tiling.tiles();
  const auto source = [&](const Index& i) {
    const auto along = [&](int axis, const Sym& tile, const Sym& phase) {
      return tiling.axes[axis].pixel(tile, phase, 0, i[tiles.size() + axis]);
    };
    return joined(tiling.locate(i, along), part(i, tiles.size() + reach.size()));
  };
  return view(pixels, joined(tiles, reach, part(pixels.shape(), 1 + reach.size())), source,
              Scalar(pixels.dtype(), 0));
}

namespace {

/// Roughly, one core's cycles.
double cycles(const Tiling& tiling, const Sym& channels, int multiply_adds, bool weights_vary) {
  constexpr double kWeightsInCycle = 1;
  constexpr double kCyclesToTransform = 1;
  constexpr double kCyclesToMakeWeight = 1;
  // Checking the weights and transforming them takes a dozen small kernels.
  constexpr double kCyclesToLaunch = 2e5;
  const auto typical = [](const Sym& x) { return static_cast<double>(estimate_for_image(x)); };
  const double tiles =
      typical(tiling.result[0].constant().value_or(1) * product(part(tiling.tiles(), 1)));
  const double places = typical(product(tiling.each(&TiledAxis::places)));
  const double weights =
      places * typical(product(tiling.each(&TiledAxis::pieces)) * channels * tiling.result[1]);
  const double multiplying = tiles * weights / multiply_adds;
  const double fetching = weights / kWeightsInCycle;
  const Sym pixels_at_place =
      product(tiling.each([](const TiledAxis& axis) { return axis.window.stride; }));
  const double transformed = typical(pixels_at_place * channels + tiling.result[1]);
  const double transforming = places == 1 ? 0 : tiles * places * transformed * kCyclesToTransform;
  const double preparing =
      places == 1 || !weights_vary ? 0 : weights * kCyclesToMakeWeight + kCyclesToLaunch;
  // Prefetching hides most of the shorter of the two.
  return std::max(multiplying, fetching) + std::min(multiplying, fetching) / 4 + transforming +
         preparing;
}

}  // namespace
}  // namespace winograd

int choose_winograd_tile(int multiply_adds, const Window& window, const Shape& result,
                         const Sym& channels, bool weights_vary) {
  // The model is rough, and the direct convolution rounds less and has smaller weights.
  constexpr double kLeastGain = 1.2;
  const auto cost = [&](int side) {
    return winograd::cycles({window, result, side}, channels, multiply_adds, weights_vary) *
           (side == 1 ? 1 : kLeastGain);
  };
  return std::ranges::min({1, 2, 4}, {}, cost);
}

}  // namespace ingot
