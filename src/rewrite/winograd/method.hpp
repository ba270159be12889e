// Winograd's minimal filtering. Along one axis, m results of a filter with r taps take m + r - 1
// products for each pair of channels, in place of m * r:
//
//   tile = A^T [ sum over channels of (G g) .* (B^T d) ]
//
// The sums are one ordinary matmul for each place in the tile, and the transforms are maps.
#pragma once

#include <span>

#include "graph/graph.hpp"
#include "rewrite/winograd/tiling.hpp"
#include "rewrite/winograd/transforms.hpp"

namespace ingot::winograd {

/// Applies one matrix along each axis of the row-major elements `x`.
Values along_each_axis(std::span<const Matrix> matrices, const Values& x);
/// Joins parts [..., 1, channel], which are computed in one pass.
Value join_together(const Values& parts);
/// `x` gives each row-major element of a tile as such a part.
Value transform(std::span<const Matrix> matrices, const std::function<Value(int)>& x);

/// The steps that convolutions of floats and of integers, and the gradient of the weights, share.
class Method {
 public:
  using TransformsFor = Transforms (*)(int results, int taps);
  explicit Method(Tiling tiling, TransformsFor transforms_for = for_floats);

 protected:
  Value transform_pixels(Value pixels) const;
  /// The tap of the filter that is at a row-major position of a piece. It may lie beyond the last.
  Index tap_at(const Index& nth_piece, const Sym& position) const;
  /// From [outputs, channels, taps...] to [place, pieces..., channels, outputs], rounded once.
  Tensor transform_weights(const Tensor& weights) const;
  /// From [place, source tiles..., channel] to [place, tiles..., pieces..., channel].
  Value for_each_piece(Value x) const;
  Value without_tiles(Value x) const;
  /// From pixels, with their channels last, to [tiles..., result in the tile, output].
  Value convolve_tiles(Value pixels, Value filters) const;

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

/// Whether a convolution of floats with such weights can use the method.
bool is_candidate(const Window& window, int64_t groups, const TensorType& weights);

}  // namespace ingot::winograd
