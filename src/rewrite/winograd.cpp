// Winograd's minimal filtering for 3x3 convolutions. With a = m + 2, an m x m tile of results takes
// a * a products for each pair of channels, in place of 9 * m * m:
//
//   tile = A^T [ sum over channels of (G g G^T) .* (B^T d B) ] A
//
// The sums are a * a ordinary matmuls, and the transforms are maps.
#include <cmath>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/static_values.hpp"
#include "ops/composites.hpp"
#include "ops/fallback.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/winograd_risk.hpp"

namespace ingot {
namespace {

constexpr int kTaps = 3;

using Row = std::vector<double>;
using Matrix = std::vector<Row>;

/// Evaluates polynomials at some points and at infinity, multiplies, and interpolates.
struct Transforms {
  explicit Transforms(int tile) : output(tile) {
    // These round less than 0, +-1, +-2 do, and keep A and B exact in float32.
    const Row points = tile == 2 ? Row{0, 1, -1} : Row{0, 0.625, -0.625, 1.5, -1.5};
    for (const double point : points) {
      Row others = points;
      std::erase(others, point);
      double scale = 1;
      for (const double other : others) scale /= point - other;
      input.push_back(joined(with_roots(others), Row{0}));
      weights.push_back({scale, scale * point, scale * point * point});
      for (int i = 0; i < tile; ++i) output[i].push_back(std::pow(point, i));
    }
    input.push_back(with_roots(points));
    weights.push_back({0, 0, 1});
    for (int i = 0; i < tile; ++i) output[i].push_back(i == tile - 1 ? 1 : 0);
  }

  /// The coefficients of a monic polynomial, lowest first.
  static Row with_roots(const Row& roots) {
    Row p{1};
    for (const double root : roots) {
      p.insert(p.begin(), 0);
      for (size_t i = 0; i + 1 < p.size(); ++i) p[i] -= root * p[i + 1];
    }
    return p;
  }

  Matrix input;    // B^T
  Matrix weights;  // G
  Matrix output;   // A^T
};

Value weighted_sum(const Row& factors, const Values& terms) {
  std::vector<int> used = sequence(0, factors.size());
  std::erase_if(used, [&](int i) { return factors[i] == 0; });
  // Starting with a factor of 1 saves a product.
  std::ranges::stable_partition(used, [&](int i) { return factors[i] == 1; });
  return map(picked(terms, used), [&](const Exprs& x) {
    Expr sum = factors[used[0]] == 1 ? x[0] : x[0] * factors[used[0]];
    for (size_t i = 1; i < x.size(); ++i) {
      const double factor = factors[used[i]];
      sum = factor == 1 ? sum + x[i] : factor == -1 ? sum - x[i] : fma(x[i], factor, sum);
    }
    return sum;
  });
}

/// M X M^T, row by row along the last axis but one. `x` gives X's elements, with that axis of
/// size 1.
Value transform(const Matrix& m, const std::function<Value(int row, int column)>& x) {
  const std::vector<int> side = sequence(0, m[0].size());
  Values result;
  for (const Row& left : m) {
    const Values row = transformed(side, [&](int j) {
      return weighted_sum(left, transformed(side, [&](int i) { return x(i, j); }));
    });
    for (const Row& right : m) result.push_back(weighted_sum(right, row));
  }
  return {&result[0].graph().add(prim::Concat{result[0].rank() - 2, true}, result), 0};
}

/// From [outputs, channels, 3, 3] to [a * a, channels, outputs], rounded once.
Tensor transform_weights(const Tensor& weights, const Matrix& g) {
  const int64_t outputs = weights.shape()[0];
  const int64_t channels = weights.shape()[1];
  Tensor result(DType::F32, {std::ssize(g) * std::ssize(g), channels, outputs});
  float* next = result.elements<float>().data();
  std::vector<double> half(channels * outputs * kTaps);
  for (const Row& left : g) {
    for (int64_t pair = 0; pair < channels * outputs; ++pair) {
      const float* taps = &weights.elements<float>()[pair * kTaps * kTaps];
      double* row = &half[(pair % channels * outputs + pair / channels) * kTaps];
      for (int j = 0; j < kTaps; ++j) {
        row[j] = left[0] * taps[j] + left[1] * taps[kTaps + j] + left[2] * taps[2 * kTaps + j];
      }
    }
    for (const Row& right : g) {
      for (size_t i = 0; i < half.size(); i += kTaps) {
        *next++ = static_cast<float>(right[0] * half[i] + right[1] * half[i + 1] +
                                     right[2] * half[i + 2]);
      }
    }
  }
  return result;
}

/// The same as nodes, which run as machine code once the weights have values.
Value transform_weights(Value weights, const Matrix& g) {
  const int64_t places = std::ssize(g) * std::ssize(g);
  const Tensor products(DType::F64, {places, kTaps, kTaps});
  for (int i = 0; double& x : products.elements<double>()) {
    const int place = i / (kTaps * kTaps);
    x = g[place / g.size()][i / kTaps % kTaps] * g[place % g.size()][i % kTaps];
    ++i;
  }
  const Value taps = cast(transpose(weights, {2, 3, 1, 0}), DType::F64);
  return cast(contract(constant(weights.graph(), products), taps, 0, 2), DType::F32);
}

/// All that the method derives from the weights.
struct Filters {
  Value plain;
  Value transformed;
  FilterRisk risk;
};

/// The interpreter would take seconds to fold the nodes, so known weights are worked on here. If
/// they were made to be exact, it gives nothing, since every tile would fall back.
std::optional<Filters> prepare_filters(Value weights, const Matrix& g) {
  const std::optional<Tensor> known = StaticValues().tensor(weights);
  if (!known) return Filters{weights, transform_weights(weights, g), risk_of(weights)};
  if (expects_exact_results(*known)) return std::nullopt;
  Graph& graph = weights.graph();
  return Filters{weights,
                 constant(graph, transform_weights(*known, g)),
                 {.channel_scales = constant(graph, channel_scales(*known))}};
}

/// The same tiles by the plain formula: [batch, tile row, tile column, place in the tile, output].
Value convolve_directly(Value pixels, Value weights, const Shape& pads, const Shape& tiles, int m) {
  const int a = m + kTaps - 1;
  const Sym& channels = pixels.dim(3);
  const auto source = [&](const Index& i) {
    return Index{i[0], i[1] * m + i[3] - pads[0], i[2] * m + i[4] - pads[1], i[5]};
  };
  const Value inputs =
      stored(view(pixels, joined(tiles, Shape{a, a, channels}), source, Scalar(DType::F32, 0)));
  const Value windows =
      view(inputs, joined(tiles, Shape{m * m, kTaps, kTaps, channels}), [&](const Index& i) {
        return Index{i[0], i[1], i[2], i[3] / m + i[4], i[3] % m + i[5], i[6]};
      });
  return contract(windows, transpose(weights, {2, 3, 1, 0}), 0, 3);
}

Value convolve(Value image, const Filters& filters, const Transforms& transforms, const Shape& pads,
               const Shape& result) {
  const int m = transforms.output.size();
  const int a = m + kTaps - 1;
  const Shape tiles{result[0], ceil_div(result[2], m), ceil_div(result[3], m)};
  const Value pixels = stored(move_axis(image, 1, 3));
  // These come first, so that the three steps after them can share a kernel.
  const Value at_risk = tiles_at_risk(pixels, filters.risk, pads, result, m);
  const Value direct = convolve_directly(pixels, filters.plain, pads, tiles, m);
  // Each of these is [batch, tile row, tile column, place in the tile, channel].
  const Value inputs = transform(transforms.input, [&](int row, int column) {
    const auto source = [&](const Index& i) {
      return Index{i[0], i[1] * m + row - pads[0], i[2] * m + column - pads[1], i[4]};
    };
    return view(pixels, joined(tiles, Shape{1, image.dim(1)}), source, Scalar(DType::F32, 0));
  });
  const Value products =
      move_axis(contract(stored(move_axis(inputs, 3, 0)), filters.transformed, 1, 1), 0, 3);
  const Value outputs = transform(transforms.output, [&](int row, int column) {
    return slice(products, 3, row * a + column, 1);
  });
  return view(with_fallback(outputs, at_risk, direct), result, [&](const Index& i) {
    return Index{i[0], i[2] / m, i[3] / m, i[2] % m * m + i[3] % m, i[1]};
  });
}

/// Roughly, one core's cycles with tiles of m x m results, where 1 is the direct convolution.
double cycles(const Shape& result, const Sym& channels, int m, int multiply_adds) {
  constexpr double kWeightsInCycle = 1;
  constexpr double kCyclesToTransform = 1;
  const auto typical = [](const Sym& x) { return static_cast<double>(estimate_for_image(x)); };
  const double tiles =
      typical(result[0].constant().value_or(1) * ceil_div(result[2], m) * ceil_div(result[3], m));
  const double places = std::pow(m + kTaps - 1, 2);
  const double weights = places * typical(channels * result[1]);
  const double multiplying = tiles * weights / multiply_adds;
  const double fetching = weights / kWeightsInCycle;
  const double transforming =
      m == 1 ? 0 : tiles * places * typical(channels + result[1]) * kCyclesToTransform;
  // Prefetching hides most of the shorter of the two.
  return std::max(multiplying, fetching) + std::min(multiplying, fetching) / 4 + transforming;
}

bool is_plain_3x3(const composites::Convolution& convolution, Value weights) {
  // With negative padding, a tile would reach pixels that are in no window.
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.stride == 1 && axis.dilation == 1 && provably_le(0, axis.pad_after);
  };
  return weights.dtype() == DType::F32 && behind_views(weights).node().operands.empty() &&
         weights.node().is_fixed && part(weights.shape(), 2) == Shape{kTaps, kTaps} &&
         convolution.groups == 1 && std::ranges::all_of(convolution.window, is_plain);
}

}  // namespace

int choose_winograd_tile(int multiply_adds, const Shape& result, const Sym& channels) {
  // The model is rough, and the direct convolution rounds less and has smaller weights.
  constexpr double kLeastGain = 1.2;
  const auto cost = [&](int m) {
    return cycles(result, channels, m, multiply_adds) * (m == 1 ? 1 : kLeastGain);
  };
  return std::ranges::min({1, 2, 4}, {}, cost);
}

std::unique_ptr<Graph> use_winograd(const Graph& graph, const WinogradTile& tile) {
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* convolution = node.as<composites::Convolution>();
    if (!convolution || !is_plain_3x3(*convolution, in[1])) return std::nullopt;
    const Shape& result = node.types[0].shape;
    const int m = tile(node);
    if (m == 1) return std::nullopt;
    const Transforms transforms(m);
    const std::optional<Filters> filters = prepare_filters(in[1], transforms.weights);
    if (!filters) return std::nullopt;
    const Value image = view(in[0], {in[0].dim(0), in[1].dim(1), in[0].dim(2), in[0].dim(3)},
                             [](const Index& i) { return i; });
    const Shape pads = transformed(convolution->window, std::mem_fn(&WindowAxis::pad_before));
    return Values{convolve(image, *filters, transforms, pads, result)};
  });
}

}  // namespace ingot
