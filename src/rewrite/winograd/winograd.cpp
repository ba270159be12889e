// Winograd's minimal filtering. Along one axis, m results of a filter with r taps take m + r - 1
// products for each pair of channels, in place of m * r:
//
//   tile = A^T [ sum over channels of (G g) .* (B^T d) ]
//
// The sums are one ordinary matmul for each place in the tile, and the transforms are maps.
#include <ranges>
#include <span>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/static_values.hpp"
#include "ops/fallback.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/winograd/risk.hpp"
#include "rewrite/winograd/transforms.hpp"

namespace ingot {
namespace winograd {
namespace {

Value weighted_sum(const Row& factors, const Values& terms) {
  std::vector<int> used = sequence(0, factors.size());
  std::erase_if(used, [&](int i) { return factors[i] == 0; });
  // Starting with a factor of 1 saves a product.
  std::ranges::stable_partition(used, [&](int i) { return factors[i] == 1; });
  if (used.size() == 1 && factors[used[0]] == 1) return terms[used[0]];
  return map(picked(terms, used), [&](const Exprs& x) {
    Expr sum = factors[used[0]] == 1 ? x[0] : x[0] * factors[used[0]];
    for (size_t i = 1; i < x.size(); ++i) {
      const double factor = factors[used[i]];
      sum = factor == 1 ? sum + x[i] : factor == -1 ? sum - x[i] : fma(x[i], factor, sum);
    }
    return sum;
  });
}

/// Applies one matrix along each axis of the row-major elements `x`.
Values along_each_axis(std::span<const Matrix> matrices, const Values& x) {
  if (matrices.empty()) return x;
  Values result;
  for (const Row& factors : matrices[0]) {
    const int inner = x.size() / factors.size();
    const Values rest = transformed(sequence(0, inner), [&](int j) {
      return weighted_sum(factors, transformed(sequence(0, factors.size()),
                                               [&](int i) { return x[i * inner + j]; }));
    });
    result = joined(result, along_each_axis(matrices.subspan(1), rest));
  }
  return result;
}

class Method {
 public:
  explicit Method(Tiling tiling)
      : tiling_(std::move(tiling)),
        axes_(tiling_.axes),
        rank_(axes_.size()),
        places_(tiling_.each(&TiledAxis::places)),
        pieces_(tiling_.each(&TiledAxis::pieces)),
        piece_(tiling_.each(&TiledAxis::piece)),
        results_(tiling_.each(&TiledAxis::results)),
        tiles_(tiling_.tiles()) {
    for (const TiledAxis& axis : axes_) {
      const Transforms transforms(axis.results, axis.piece);
      input_.push_back(transforms.input);
      output_.push_back(transforms.output);
      weights_ = kronecker(weights_, transforms.weights);
    }
  }

  /// If the weights were made to be exact, it gives nothing, since every tile would fall back.
  std::optional<Value> convolve(Value image, Value weights) const {
    // The interpreter would take seconds to fold the nodes, so known weights are worked on here.
    const std::optional<Tensor> known = StaticValues().tensor(weights);
    if (known && expects_exact_results(*known)) return std::nullopt;
    Graph& graph = image.graph();
    const Value filters =
        known ? constant(graph, transform_weights(*known)) : transform_weights(weights);
    const FilterRisk risk =
        known ? FilterRisk{constant(graph, channel_scales(*known))} : risk_of(weights);

    const Value pixels = stored(move_axis(image, 1, -1));
    // These come first, so that the three steps after them can share a kernel.
    const Value at_risk = tiles_at_risk(pixels, risk, tiling_);
    const Value direct = convolve_directly(pixels, weights);
    const Value products = multiply(transform_pixels(pixels), filters);
    const Value outputs =
        transform(output_, [&](int place) { return slice(products, tiles_.size(), place, 1); });
    return without_tiles(with_fallback(outputs, at_risk, direct));
  }

 private:
  /// `x` gives each place of the tiles as [tiles..., 1, channel]. The results are joined there.
  Value transform(std::span<const Matrix> matrices, const std::function<Value(int)>& x) const {
    const Values results = along_each_axis(matrices, transformed(sequence(0, weights_.size()), x));
    return {&results[0].graph().add(prim::Concat{results[0].rank() - 2, true}, results), 0};
  }

  Value transform_pixels(Value pixels) const {
    return transform(input_, [&](int flat_place) {
      const Index place = delinearize(flat_place, places_);
      const auto source = [&](const Index& i) {
        const auto along = [&](int axis, const Sym& tile, const Sym& phase) {
          return axes_[axis].position(tile, phase, place[axis]) - axes_[axis].window.pad_before;
        };
        return joined(tiling_.locate(i, along), Index{i.back()});
      };
      return view(pixels, joined(tiling_.source_tiles(), Shape{1, pixels.dim(-1)}), source,
                  Scalar(DType::F32, 0));
    });
  }

  /// The tap of the filter that is at a row-major position of a piece. It may lie beyond the last.
  Index tap_at(const Index& nth_piece, const Sym& position) const {
    Index tap = delinearize(position, piece_);
    for (int axis = 0; axis < rank_; ++axis) tap[axis] += nth_piece[axis] * piece_[axis];
    return tap;
  }

  /// From [outputs, channels, taps...] to [place, pieces..., channels, outputs], rounded once.
  Tensor transform_weights(const Tensor& weights) const {
    const int64_t outputs = weights.shape()[0];
    const int64_t channels = weights.shape()[1];
    const int64_t pieces = *product(pieces_).constant();
    const Shape taps = tiling_.each(&TiledAxis::taps);
    const int64_t taps_in_kernel = *product(taps).constant();
    const Tensor result(
        DType::F32, transformed(joined(Shape{weights_.size()}, pieces_, Shape{channels, outputs}),
                                std::mem_fn(&Sym::constant_term)));
    Matrix columns(weights_[0].size(), Row(outputs));
    Row sums(outputs);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      // These are the positions, in the piece and in the kernel, of the taps that exist.
      std::vector<std::pair<int, int64_t>> present;
      for (int i = 0; i < columns.size(); ++i) {
        const Index tap = tap_at(delinearize(piece, pieces_), i);
        if (std::ranges::equal(tap, taps,
                               [](auto& x, auto& end) { return provably_le(x + 1, end); }))
          present.emplace_back(i, linearize(tap, taps).constant_term());
      }
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t output = 0; output < outputs; ++output) {
          const float* kernel =
              &weights.elements<float>()[(output * channels + channel) * taps_in_kernel];
          for (const auto& [i, tap] : present) columns[i][output] = kernel[tap];
        }
        for (int64_t place = 0; const Row& factors : weights_) {
          std::ranges::fill(sums, 0);
          for (const auto& [i, tap] : present) add_multiple(sums, factors[i], columns[i]);
          const int64_t row = (place++ * pieces + piece) * channels + channel;
          std::ranges::copy(sums, &result.elements<float>()[row * outputs]);
        }
      }
    }
    return result;
  }

  static void add_multiple(Row& sums, double factor, const Row& terms) {
    if (factor == 0) return;
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += factor * terms[i];
  }

  /// The same as nodes, which run as machine code once the weights have values.
  Value transform_weights(Value weights) const {
    const Tensor factors(DType::F64, {std::ssize(weights_), std::ssize(weights_[0])});
    std::ranges::copy(weights_ | std::views::join, factors.elements<double>().begin());
    const Value taps = view(
        weights, joined(Shape{product(piece_)}, pieces_, Shape{weights.dim(1), weights.dim(0)}),
        [&](const Index& i) {
          return joined(Index{i.back(), i[rank_ + 1]}, tap_at(part(i, 1), i[0]));
        },
        Scalar(DType::F32, 0));
    return cast(contract(constant(weights.graph(), factors), cast(taps, DType::F64), 0, 1),
                DType::F32);
  }

  /// From [source tiles..., place, channel] to [tiles..., place, output].
  Value multiply(Value inputs, Value filters) const {
    const int tile_rank = tiles_.size();
    const Value by_place = stored(move_axis(inputs, tile_rank, 0));
    const Value of_pieces = view(
        by_place, joined(Shape{by_place.dim(0)}, tiles_, pieces_, Shape{inputs.dim(-1)}),
        [&](const Index& i) {
          Index source = joined(part(i, 0, 1 + tile_rank), Index{i.back()});
          for (int axis = 0; axis < rank_; ++axis)
            source[2 + 2 * axis] = axes_[axis].source(i[2 + 2 * axis], i[1 + tile_rank + axis]);
          return source;
        });
    return move_axis(contract(of_pieces, filters, 1, rank_ + 1), 0, tile_rank);
  }

  /// The same tiles by the plain formula: [tiles..., result in the tile, output].
  Value convolve_directly(Value pixels, Value weights) const {
    const Shape taps = tiling_.each(&TiledAxis::taps);
    const Sym& channels = pixels.dim(-1);
    const size_t tile_rank = tiles_.size();
    const Shape reach =
        tiling_.each([](const TiledAxis& axis) { return axis.results + axis.taps() - 1; });
    const Value inputs = stored(pixels_of_tiles(pixels, tiling_, reach));
    const Value windows =
        view(inputs, joined(tiles_, Shape{product(results_)}, taps, Shape{channels}),
             [&](const Index& i) {
               Index in_tile = delinearize(i[tile_rank], results_);
               for (int axis = 0; axis < rank_; ++axis) in_tile[axis] += i[tile_rank + 1 + axis];
               return joined(part(i, 0, tile_rank), in_tile, Index{i.back()});
             });
    return contract(windows, transpose(weights, joined(sequence(2, 2 + rank_), Axes{1, 0})), 0,
                    rank_ + 1);
  }

  Value without_tiles(Value x) const {
    return view(x, tiling_.result, [&](const Index& i) {
      Index tile{i[0]};
      Index in_tile;
      for (int position = 2; const TiledAxis& axis : axes_) {
        const Sym& at = i[position++];
        tile = joined(tile, Index{at / (axis.results * axis.phases()), at % axis.phases()});
        in_tile.push_back(at / axis.phases() % axis.results);
      }
      return joined(tile, Index{linearize(in_tile, results_), i[1]});
    });
  }

  const Tiling tiling_;
  const std::vector<TiledAxis>& axes_;
  const int rank_;
  const Shape places_;
  const Shape pieces_;
  const Shape piece_;
  const Shape results_;
  const Shape tiles_;
  /// The first two have a matrix for each axis. That of the weights is for all axes at once.
  std::vector<Matrix> input_;
  std::vector<Matrix> output_;
  Matrix weights_{{1}};
};

bool can_transform(const composites::Convolution& convolution, Value weights) {
  return weights.dtype() == DType::F32 && behind_views(weights).node().operands.empty() &&
         weights.node().is_fixed && convolution.groups == 1 &&
         product(weights.shape()).constant().value_or(0) > 0 &&
         std::ranges::any_of(convolution.window, [](const WindowAxis& axis) {
           return axis.stride == 1 && axis.size != 1;
         });
}

}  // namespace
}  // namespace winograd

std::unique_ptr<Graph> use_winograd(const Graph& graph, const WinogradTile& tile) {
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* convolution = node.as<composites::Convolution>();
    if (!convolution || !winograd::can_transform(*convolution, in[1])) return std::nullopt;
    const int side = tile(node);
    if (side == 1) return std::nullopt;
    const Value image =
        view(in[0], joined(Shape{in[0].dim(0), in[1].dim(1)}, part(in[0].shape(), 2)),
             [](const Index& i) { return i; });
    const std::optional<Value> result =
        winograd::Method({convolution->window, node.types[0].shape, side}).convolve(image, in[1]);
    return result ? std::optional(Values{*result}) : std::nullopt;
  });
}

}  // namespace ingot
