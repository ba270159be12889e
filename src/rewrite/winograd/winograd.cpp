// Winograd's minimal filtering. Along one axis, m results of a filter with r taps take m + r - 1
// products for each pair of channels, in place of m * r:
//
//   tile = A^T [ sum over channels of (G g) .* (B^T d) ]
//
// The sums are one ordinary matmul for each place in the tile, and the transforms are maps. The
// gradient of the weights follows from the same formula:
//
//   gradient of g = G^T [ sum over tiles of (A gradient of the tile) .* (B^T d) ]
#include <cmath>
#include <ranges>
#include <span>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/static_values.hpp"
#include "ops/blocked_layout.hpp"
#include "ops/fallback.hpp"
#include "ops/weight_gradient.hpp"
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

/// Joins parts [..., 1, channel], which are computed in one pass.
Value join_together(const Values& parts) {
  return {&parts[0].graph().add(prim::Concat{parts[0].rank() - 2, true}, parts), 0};
}

/// `x` gives each row-major element of a tile as such a part.
Value transform(std::span<const Matrix> matrices, const std::function<Value(int)>& x) {
  int elements = 1;
  for (const Matrix& matrix : matrices) elements *= matrix[0].size();
  return join_together(along_each_axis(matrices, transformed(sequence(0, elements), x)));
}

double norm_of(const Row& x) {
  return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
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
      filter_.push_back(transforms.weights);
      weights_ = kronecker(weights_, transforms.weights);
    }
  }

  /// If the weights were made to be exact, it gives nothing, since every tile would fall back.
  std::optional<Value> convolve(Value image, Value weights) const {
    // The interpreter would take seconds to fold the nodes, so known weights are worked on here.
    const std::optional<Tensor> known = StaticValues().tensor(weights);
    if (known && expects_exact_results(*known)) return std::nullopt;
    Graph& graph = image.graph();
    if (!known) weights = stored_in_blocks(weights, 0);
    const FilterRisk risk =
        known ? FilterRisk{constant(graph, channel_scales(*known))} : risk_of(weights);
    const Value filters =
        known ? constant(graph, transform_weights(*known)) : transform_weights(weights);

    const Value pixels = stored(move_axis(image, 1, -1));
    // These come first, so that the three steps after them can share a kernel.
    const Value at_risk = tiles_at_risk(pixels, risk, tiling_);
    const Value direct = convolve_directly(pixels, weights);
    const Value products = multiply(transform_pixels(pixels), filters);
    const Value outputs =
        transform(output_, [&](int place) { return slice(products, tiles_.size(), place, 1); });
    return without_tiles(with_fallback(outputs, at_risk, direct));
  }

  Value gradient_of_weights(Value image, Value gradient) const {
    const int tile_rank = tiles_.size();
    const Value pixels = stored(move_axis(image, 1, -1));
    const Value of_results = stored(move_axis(gradient, 1, -1));
    const Value rows =
        stored_in_blocks(move_axis(transform_gradient(of_results), tile_rank, 0), tile_rank + 1, 1);
    const Value columns = for_each_piece(move_axis(transform_pixels(pixels), tile_rank, 0));
    // They are [output, pieces..., place, channel].
    const Value sums = move_axis(contract(move_axis(rows, -1, 1), columns, 1, tile_rank), 0, -2);
    const Values at_places = transformed(sequence(0, weights_.size()),
                                         [&](int place) { return slice(sums, -2, place, 1); });
    // The check rides along as one more tap, so that the sums are read only once.
    const Value in_pieces =
        join_together(joined(along_each_axis(transformed(filter_, transposed), at_places),
                             Values{largest_magnitude(at_places, units_of_sums())}));
    const Shape shape =
        joined(Shape{sums.dim(0)}, tiling_.each(&TiledAxis::taps), Shape{sums.dim(-1)});
    const Value usual = view(in_pieces, shape, [&](const Index& i) {
      Index piece{i[0]};
      Index in_piece;
      for (int axis = 0; axis < rank_; ++axis) {
        const int64_t strands = axes_[axis].strands();
        const Sym in_strand = i[1 + axis] / strands;
        piece.push_back(in_strand / piece_[axis] * strands + i[1 + axis] % strands);
        in_piece.push_back(in_strand % piece_[axis]);
      }
      return joined(piece, Index{linearize(in_piece, piece_), i.back()});
    });
    const Value at_risk = filters_at_risk(usual, slice(in_pieces, -2, product(piece_), 1));
    const Value direct = correlate_directly(pixels, of_results);
    return move_axis(stored(with_fallback(usual, at_risk, direct)), -1, 1);
  }

 private:
  /// From [batch, positions..., output] to [tiles..., place, output].
  Value transform_gradient(Value gradient) const {
    return transform(transformed(output_, transposed), [&](int flat_result) {
      const Index result = delinearize(flat_result, results_);
      const auto source = [&](const Index& i) {
        const auto along = [&](int axis, const Sym& tile, const Sym& phase) {
          return axes_[axis].position(tile, phase, result[axis]);
        };
        return joined(tiling_.locate(i, along), Index{i.back()});
      };
      return view(gradient, joined(tiles_, Shape{1, gradient.dim(-1)}), source,
                  Scalar(DType::F32, 0));
    });
  }

  /// For each place, the factor that gives a gradient's sums the magnitude of its results, if the
  /// pixels are noise.
  Row units_of_sums() const {
    Matrix factors{{1}};
    for (int axis = 0; axis < rank_; ++axis) {
      const Matrix spreading = transposed(output_[axis]);
      factors = kronecker(factors, {transformed(sequence(0, spreading.size()), [&](int place) {
                            return std::sqrt(axes_[axis].results) / norm_of(spreading[place]) /
                                   norm_of(input_[axis][place]);
                          })});
    }
    return factors[0];
  }

  /// The gradient by the plain formula: [output, taps..., channel]. A matmul would pack an operand
  /// in every call, which a reduction spares.
  Value correlate_directly(Value pixels, Value gradient) const {
    const Shape shape = joined(Shape{gradient.dim(-1)}, tiling_.each(&TiledAxis::taps),
                               Shape{pixels.dim(-1)}, part(gradient.shape(), 0, rank_ + 1));
    const int batch = rank_ + 2;
    const auto in_image = [&](const Index& i) {
      Index source{i[batch]};
      for (int axis = 0; axis < rank_; ++axis)
        source.push_back(axes_[axis].pixel(0, i[batch + 1 + axis], 0, i[1 + axis]));
      return joined(source, Index{i[batch - 1]});
    };
    const auto in_gradient = [&](const Index& i) { return joined(part(i, batch), Index{i[0]}); };
    return sum(
        view(pixels, shape, in_image, Scalar(DType::F32, 0)) * view(gradient, shape, in_gradient),
        sequence(batch, shape.size()));
  }

  Value transform_pixels(Value pixels) const {
    return transform(input_, [&](int flat_place) {
      const Index place = delinearize(flat_place, places_);
      const auto source = [&](const Index& i) {
        const auto along = [&](int axis, const Sym& tile, const Sym& phase) {
          return axes_[axis].source_pixel(tile, phase, place[axis]);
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
    for (int axis = 0; axis < rank_; ++axis)
      tap[axis] = axes_[axis].tap(nth_piece[axis], tap[axis]);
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

  /// The same as nodes. They work on blocks of outputs, so that they write a matmul's panels in
  /// order.
  Value transform_weights(Value weights) const {
    const DType working_type = weights.node().is_fixed ? DType::F64 : DType::F32;
    const int64_t block = block_size_for(weights.dim(0));
    const Shape depth = joined(pieces_, Shape{weights.dim(1)});
    const Shape shape = joined(Shape{weights.dim(0) / block}, depth, Shape{1, block});
    const Value blocks = transform(filter_, [&](int position) {
      const auto source = [&](const Index& i) {
        return joined(Index{i[0] * block + i.back(), i[rank_ + 1]}, tap_at(part(i, 1), position));
      };
      return cast(view(weights, shape, source, Scalar(DType::F32, 0)), working_type);
    });
    return view(cast(blocks, DType::F32),
                joined(Shape{weights_.size()}, depth, Shape{weights.dim(0)}), [&](const Index& i) {
                  return joined(Index{i.back() / block}, part(i, 1, rank_ + 2),
                                Index{i[0], i.back() % block});
                });
  }

  /// From [place, source tiles..., channel] to [place, tiles..., pieces..., channel].
  Value for_each_piece(Value x) const {
    const int tile_rank = tiles_.size();
    return view(x, joined(Shape{x.dim(0)}, tiles_, pieces_, Shape{x.dim(-1)}), [&](const Index& i) {
      Index source = joined(part(i, 0, 1 + tile_rank), Index{i.back()});
      for (int axis = 0; axis < rank_; ++axis) {
        const Sym& piece = i[1 + tile_rank + axis];
        source[2 + 2 * axis] = axes_[axis].source(i[2 + 2 * axis], piece);
        source[3 + 2 * axis] += piece % axes_[axis].strands();
      }
      return source;
    });
  }

  /// From [source tiles..., place, channel] to [tiles..., place, output].
  Value multiply(Value inputs, Value filters) const {
    const int tile_rank = tiles_.size();
    const Value by_place = stored(move_axis(inputs, tile_rank, 0));
    return move_axis(contract(for_each_piece(by_place), filters, 1, rank_ + 1), 0, tile_rank);
  }

  /// The same tiles by the plain formula: [tiles..., result in the tile, output].
  Value convolve_directly(Value pixels, Value weights) const {
    const Shape taps = tiling_.each(&TiledAxis::taps);
    const Sym& channels = pixels.dim(-1);
    const size_t tile_rank = tiles_.size();
    const Shape reach = tiling_.each(
        [](const TiledAxis& axis) { return (axis.results - 1) * axis.strands() + axis.taps(); });
    const Value inputs = stored(pixels_of_tiles(pixels, tiling_, reach));
    const Value windows =
        view(inputs, joined(tiles_, Shape{product(results_)}, taps, Shape{channels}),
             [&](const Index& i) {
               Index in_tile = delinearize(i[tile_rank], results_);
               for (int axis = 0; axis < rank_; ++axis)
                 in_tile[axis] = in_tile[axis] * axes_[axis].strands() + i[tile_rank + 1 + axis];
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
  /// The first three have a matrix for each axis. The last is `filter_` for all axes at once.
  std::vector<Matrix> input_;
  std::vector<Matrix> output_;
  std::vector<Matrix> filter_;
  Matrix weights_{{1}};
};

bool is_candidate(const Window& window, int64_t groups, const TensorType& weights) {
  return weights.dtype == DType::F32 && groups == 1 &&
         product(weights.shape).constant().value_or(0) > 0 &&
         std::ranges::any_of(window, can_transform);
}

std::optional<Value> transform_convolution(const Node& node, const Values& in,
                                           const WinogradTile& tile) {
  const auto* convolution = node.as<composites::Convolution>();
  if (!convolution || !is_candidate(convolution->window, convolution->groups, in[1].type()))
    return std::nullopt;
  // Weights that are stored in another form, such as quantised ones, are left to other passes.
  const bool are_decoded = in[1].node().is_fixed && !behind_views(in[1]).node().operands.empty();
  const int side = are_decoded ? 1 : tile(node);
  if (side == 1) return std::nullopt;
  const Value image = view(in[0], joined(Shape{in[0].dim(0), in[1].dim(1)}, part(in[0].shape(), 2)),
                           [](const Index& i) { return i; });
  return Method({convolution->window, node.types[0].shape, side}).convolve(image, in[1]);
}

std::optional<Value> transform_weight_gradient(const Node& node, const Values& in,
                                               const WinogradTile& tile) {
  const auto* gradient = node.as<composites::WeightGradient>();
  if (!gradient || !is_candidate(gradient->window, gradient->groups, node.types[0]))
    return std::nullopt;
  const int side = tile(node);
  if (side == 1) return std::nullopt;
  return Method({gradient->window, in[1].shape(), side}).gradient_of_weights(in[0], in[1]);
}

}  // namespace
}  // namespace winograd

std::unique_ptr<Graph> use_winograd(const Graph& graph, const WinogradTile& tile) {
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    std::optional<Value> result = winograd::transform_convolution(node, in, tile);
    if (!result) result = winograd::transform_weight_gradient(node, in, tile);
    return result ? std::optional(Values{*result}) : std::nullopt;
  });
}

}  // namespace ingot
