// Convolutions of float32, with a direct one to fall back on for the tiles at risk.
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/control.hpp"
#include "graph/static_values.hpp"
#include "ops/blocked_layout.hpp"
#include "ops/fallback.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/sizes.hpp"
#include "rewrite/winograd/method.hpp"
#include "rewrite/winograd/risk.hpp"
#include "rewrite/winograd/weight_gradient.hpp"

namespace ingot {
namespace winograd {
namespace {

/// Transformed weights are up to four times as large. If they come from memory, and the image turns
/// out to be this small, fetching them takes longer than the direct convolution.
constexpr int64_t kLargeWeights = 1 << 20;
constexpr int64_t kFewestPixelsForLargeWeights = 64;

class FloatMethod : Method {
 public:
  using Method::Method;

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
        known ? constant(graph, transform_weights(*known)) : transform_in_graph(weights);

    const Value pixels = stored(move_axis(image, 1, -1));
    // These come first, so that the three steps after them can share a kernel.
    const Value at_risk = tiles_at_risk(pixels, risk, tiling_);
    const Value direct = convolve_directly(pixels, weights);
    return without_tiles(with_fallback(convolve_tiles(pixels, filters), at_risk, direct));
  }

 private:
  /// `transform_weights` as nodes. They work on blocks of outputs, so that they write a matmul's
  /// panels in order.
  Value transform_in_graph(Value weights) const {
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

  /// The tiles by the plain formula: [tiles..., result in the tile, output].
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
};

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
  const FloatMethod method({convolution->window, node.types[0].shape, side});
  const Sym pixels = node.types[0].shape[0] * product(part(node.types[0].shape, 2));
  if (!in[1].node().is_constant || pixels.is_constant() ||
      !may_be_below(pixels, kFewestPixelsForLargeWeights) ||
      !provably_le(kLargeWeights, product(in[1].shape())))
    return method.convolve(image, in[1]);

  // The arms take and give their channels last, as they would lie in memory anyway.
  const Value channels_last = move_axis(image, 1, -1);
  Body few(image.graph());
  Body many(image.graph());
  const auto image_in = [&](Body& arm) { return move_axis(arm.capture(channels_last), -1, 1); };
  const std::optional<Value> tiled = method.convolve(image_in(many), many.capture(in[1]));
  if (!tiled) return std::nullopt;
  const Value direct =
      ingot::convolution(image_in(few), few.capture(in[1]), convolution->window, 1);
  const Value are_few = less(dim_value(image.graph(), pixels), kFewestPixelsForLargeWeights);
  return move_axis(
      branch(are_few, few, {move_axis(direct, 1, -1)}, many, {move_axis(*tiled, 1, -1)})[0], -1, 1);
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
