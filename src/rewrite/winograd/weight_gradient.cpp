// The gradient of the weights follows from the same formula as the convolution:
//
//   gradient of g = G^T [ sum over tiles of (A gradient of the tile) .* (B^T d) ]
#include "rewrite/winograd/weight_gradient.hpp"

#include <cmath>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/blocked_layout.hpp"
#include "ops/fallback.hpp"
#include "ops/weight_gradient.hpp"
#include "rewrite/winograd/method.hpp"
#include "rewrite/winograd/risk.hpp"

namespace ingot::winograd {
namespace {

double norm_of(const Row& x) {
  return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
}

class GradientMethod : Method {
 public:
  using Method::Method;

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
};

}  // namespace

std::optional<Value> transform_weight_gradient(const Node& node, const Values& in,
                                               const WinogradTile& tile) {
  const auto* gradient = node.as<composites::WeightGradient>();
  if (!gradient || !is_candidate(gradient->window, gradient->groups, node.types[0]))
    return std::nullopt;
  const int side = tile(node);
  if (side == 1) return std::nullopt;
  return GradientMethod({gradient->window, in[1].shape(), side}).gradient_of_weights(in[0], in[1]);
}

}  // namespace ingot::winograd
