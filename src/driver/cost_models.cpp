#include "driver/cost_models.hpp"

#include "base/vectors.hpp"
#include "ops/weight_gradient.hpp"
#include "schedule/cpu/tile.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/tiling.hpp"
#include "schedule/micro/patches.hpp"

namespace ingot {

using Topic = Chooser::Topic;

int winograd_tile(const Core& core, Chooser* chooser, const Node& node) {
  const auto* gradient = node.as<composites::WeightGradient>();
  const Shape& result = gradient ? node.operands[1].shape() : node.types[0].shape;
  const Sym& channels = node.operands[gradient ? 0 : 1].dim(1);
  const Window& window = gradient ? gradient->window : node.as<composites::Convolution>()->window;
  if (core.is_reproducible) {
    // One choice serves all cores and batches. It is that for AVX2, which lies between the others.
    constexpr int kMultiplyAddsInCycle = 16;
    return choose_winograd_tile(kMultiplyAddsInCycle, window, joined(Shape{1}, part(result, 1)),
                                channels, !node.operands[1].node().is_fixed);
  }
  const int side =
      choose_winograd_tile(core.lanes(DType::F32) * core.multiply_adds_in_cycle, window, result,
                           channels, !node.operands[1].node().is_fixed);
  if (!chooser) return side;
  return chooser->choose(Topic::Winograd,
                         fmt::format("tile of {} from {} by {}", shape_text(result), channels,
                                     fmt::join(window, ", ")),
                         &node, side, {4, 2, 1});
}

Panel choose_panel(const Core& core, Chooser* chooser, const Node& node, const Sym& rows,
                   const Sym& columns) {
  if (core.is_gpu()) return {.width = schedule::kWarp, .is_tiled = true};
  if (core.is_microcontroller()) {
    const auto [width, depth, takes_pairs] =
        schedule::choose_small_panel(core, node, rows, columns);
    return {.width = width, .depth = depth, .takes_pairs = takes_pairs};
  }
  if (schedule::suits_matrix_unit(core, node, rows, columns))
    return {.width = loops::MatrixProduct::kSize};
  const int width = schedule::choose_panel_width(core, node, rows, columns);
  Panel panel{.width = width,
              .widens_float16 = core.widens_float16,
              .reads_inputs = !core.is_reproducible,
              .is_reproducible = core.is_reproducible};
  if (!chooser) return panel;
  const int lanes = core.lanes(node.types[0].dtype);
  panel.width = chooser->choose(
      Topic::PanelWidth,
      fmt::format("panel of {} by {}", node.operands[0].type(), node.operands[1].type()), &node,
      width, {4 * lanes, 3 * lanes, 2 * lanes, lanes});
  return panel;
}

double cost_of_parts(const Core& core, const Node& node, int parts) {
  const prim::Contract& contract = *node.as<prim::Contract>();
  const Shape& lhs = node.operands[0].shape();
  const size_t rows_end = lhs.size() - contract.reduce_rank;
  return schedule::cycles_in_parts(
      core,
      {product(part(lhs, 0, contract.batch_rank)),
       product(part(lhs, contract.batch_rank, rows_end)), node.operands[1].dim(-1),
       product(part(lhs, rows_end)), node.operands[0].dtype(), node.types[0].dtype},
      parts);
}

Core with_share_of_cache(Core core, Chooser* chooser) {
  const int percent = chooser ? chooser->choose(Topic::CacheShare, "percent of the cache", nullptr,
                                                100, {50, 100, 200, 800})
                              : 100;
  core.level2_cache_bytes = core.level2_cache_bytes * percent / 100;
  return core;
}

}  // namespace ingot
