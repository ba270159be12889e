// The passes from an imported graph to one that can be scheduled, in their order.
#include "driver/pipeline.hpp"

#include "base/vectors.hpp"
#include "driver/calibration/calibrate.hpp"
#include "driver/calibration/static_quantization.hpp"
#include "driver/cost_models.hpp"
#include "driver/weights.hpp"
#include "kernels/lower.hpp"
#include "lower/lower.hpp"
#include "ops/attention/softmax_product.hpp"
#include "ops/quantized/quantization.hpp"
#include "rewrite/gpu/passes.hpp"
#include "rewrite/partition.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/precision/layers.hpp"
#include "rewrite/weights/grouped_products.hpp"
#include "schedule/cpu/tile.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/long_sums.hpp"

namespace ingot {
namespace {

std::unique_ptr<Graph> use_bfloat16_where_faster(const Graph& graph, const Core& core,
                                                 const WinogradTile& tile,
                                                 const CompileOptions& options) {
  if (!core.multiplies_bfloat16 && options.on_note)
    options.on_note(
        "the target multiplies bfloat16 no faster than float32, so the model keeps its precision");
  std::vector<Layer> layers = find_layers(graph);
  std::erase_if(layers, [&](const Layer& layer) {
    const Node& first = *layer.products[0];
    const bool takes_winograd =
        !core.is_gpu() && first.as<composites::Convolution>() && tile(first) == 4;
    return !core.multiplies_bfloat16 || takes_winograd;
  });
  return replace_layers(graph, layers, [&](int layer, Value input) {
    return in_narrow_type(layers[layer], input, {DType::BF16});
  });
}

std::unique_ptr<Graph> unpad_and_report(const Graph& graph, const PassContext& context) {
  const CompileOptions& options = context.options;
  auto result = unpad(graph, options.unpad);
  if (options.on_note && options.reproducible)
    options.on_note(
        "a reproducible model computes its padding too, so unpadding gives zeros but saves no "
        "time");
  else if (options.on_note && !mask_hides_work(*result, options.unpad))
    options.on_note(
        fmt::format("unpadding by {} gives zeros, but saves no time: that input masks no "
                    "attention, or the model "
                    "mixes the padding in elsewhere, as dynamic quantisation does",
                    quote(options.unpad)));
  return result;
}

bool is_composite(const Node& node) { return node.as<prim::Call>() || node.control(); }
bool is_product(const Node& node) { return node.as<prim::Contract>() || is_composite(node); }

/// Whether it may multiply two tensors of which neither is a weight.
bool may_be_gradient(const Node& node) {
  const auto is_fixed = [](Value x) { return x.node().is_fixed; };
  return node.as<prim::Contract>() ? std::ranges::none_of(node.operands, is_fixed)
                                   : is_composite(node);
}

bool may_be_softmax(const Node& node) {
  const auto* map = node.as<prim::Map>();
  const auto is_exp = [](const auto& step) { return step.op == ScalarOp::Exp; };
  return map ? std::ranges::any_of(map->function.steps, is_exp) : is_composite(node);
}

std::vector<Pass> standard_passes(const Target& target, Chooser* chooser) {
  const Core& core = target.core;
  const auto tile = std::bind_front(winograd_tile, core, chooser);
  const auto panel = std::bind_front(choose_panel, core, chooser);
  using enum Processor;
  // Those that a microcontroller skips spend memory for the sake of caches and wide vectors.
  return {
      // This comes first, so that the others see only this process's part of each value.
      {.name = "partition",
       .run_in_context =
           [](const Graph& graph, PassContext& context) {
             return partition(graph, context.options.mesh);
           },
       .is_wanted =
           [](const Graph& graph, const PassContext&) {
             return std::ranges::any_of(graph.nodes(), is_sharding_mark);
           },
       .is_optional = false},
      // Where sums keep their order, a board and its host give a quantised model the same bits.
      {.name = "raise-kernels",
       .run =
           [=](const Graph& graph) {
             return kernels::raise_kernels(graph, kernel_optimizer(target));
           },
       .is_wanted =
           [](const Graph&, const PassContext& context) {
             return !quantizes_statically(context.options);
           },
       .rounds_differently = true,
       .concerns = [](const Node& x) { return kernels::is_kernel(x) || x.control(); },
       .not_for = {Microcontroller}},
      // This comes before the rewrites, which would transform and pack the weights as floats.
      {.name = "quantize",
       .run_in_context =
           [=](const Graph& graph, PassContext& context) {
             return quantize(graph, context.weights, core, context.options);
           },
       .is_wanted =
           [](const Graph&, const PassContext& context) {
             return !context.options.quantize.empty() && context.options.calibrate.empty();
           },
       .is_optional = false},
      {.name = "calibrate",
       .run_in_context =
           [=](const Graph& graph, PassContext& context) {
             return calibrate(graph, target, context.options);
           },
       .is_wanted =
           [](const Graph&, const PassContext& context) {
             return context.options.max_error.has_value();
           },
       .is_optional = false},
      {.name = "precision",
       .run_in_context =
           [=](const Graph& graph, PassContext& context) {
             return use_bfloat16_where_faster(graph, core, tile, context.options);
           },
       .is_wanted = [](const Graph&,
                       const PassContext& context) { return context.options.precision == "bf16"; },
       .is_optional = false},
      // This comes next, so that no other pass takes such a product for one of floats.
      {.name = "grouped-products",
       .run =
           [=](const Graph& graph) {
             return use_grouped_products(
                 graph, {core.is_reproducible ? DType::I16 : core.dot_lhs, core.lanes(DType::F32),
                         core.vector_registers, core.is_gpu()});
           },
       .rounds_differently = true,
       .concerns = is_composite,
       .not_for = {Microcontroller}},
      // These two come while convolutions are still whole.
      {.name = "skip-padded-taps",
       .run = [=](const Graph& graph) { return skip_padded_taps(graph, tile); },
       .rounds_differently = true,
       .concerns = is_composite,
       .not_for = {Gpu, Microcontroller}},
      {.name = "winograd",
       .run = [=](const Graph& graph) { return use_winograd(graph, tile); },
       .rounds_differently = true,
       .concerns = is_composite,
       .not_for = {Gpu, Microcontroller}},
      // This comes before attention, which wants the softmax on the left.
      {.name = "orient-products",
       .run = orient_products,
       .concerns = may_be_gradient,
       .depends_on_batch = true},
      // This comes while softmaxes are still whole.
      {.name = "attention",
       .run = recognize_attention,
       .rounds_differently = true,
       .concerns = may_be_softmax,
       .not_for = {Microcontroller}},
      {.name = "bound-keys",
       .run = bound_keys,
       .concerns = is_composite,
       .not_for = {Microcontroller}},
      // This comes while convolutions are whole, so that what it gives is the same for each target.
      {.name = "fixed-point",
       .run = use_fixed_point,
       .is_wanted =
           [](const Graph&, const PassContext& context) {
             return !contains(context.options.disabled_passes, "integer-products");
           },
       .rounds_differently = true,
       .concerns = [](const Node& x) { return x.as<composites::Quantize>() || x.control(); },
       .not_for = {Gpu}},
      {.name = "integer-products",
       .run =
           [=](const Graph& graph) {
             return use_integer_products(graph, core.dot_lhs, core.dot_rhs,
                                         core.dot_rhs == DType::I16 ? tile : WinogradTile());
           },
       .rounds_differently = true,
       .concerns = is_composite},
      // This comes after that, since a product needs its integers.
      {.name = "simplify-quantization",
       .run = simplify_quantization,
       .rounds_differently = true,
       .concerns = is_composite},
      {.name = "round-in-integers",
       .run =
           [=](const Graph& graph) {
             return round_in_integers(graph, core.lanes(DType::I32) == 1);
           },
       .concerns = is_composite,
       .not_for = {Cpu, Gpu}},
      // This comes while convolutions, which have many rows, are still whole.
      {.name = "halve-weights",
       .run = [=](const Graph& graph) { return halve_weights(graph, core.widens_float16); },
       .concerns =
           [](const Node& node) {
             const auto* source = node.as<prim::Constant>();
             return node.control() || (source && source->tensor.size() >= kFewestWeightsToHalve);
           },
       .not_for = {Gpu, Microcontroller}},
      {.name = "inline-composites",
       .run = inline_composites,
       .is_optional = false,
       .concerns = is_composite},
      {.name = "unpad",
       .run_in_context = unpad_and_report,
       .is_wanted = [](const Graph&,
                       const PassContext& context) { return !context.options.unpad.empty(); },
       .is_optional = false},
      {.name = "widen-scatter-sums",
       .run = [](const Graph& graph) { return widen_scatter_sums(graph, schedule::kLongestRun); },
       .is_optional = false,
       .rounds_differently = true,
       .concerns = [](const Node& node) { return node.as<prim::Scatter>() || node.control(); }},
      // This comes before projections merge, since the last layer may need every key but only one
      // query.
      {.name = "narrow", .run = narrow_to_uses},
      {.name = "merge-projections",
       .run = merge_projections,
       .concerns = is_composite,
       .not_for = {Microcontroller}},
      // A GPU would wait for the host to learn the count of tokens.
      {.name = "skip-padding",
       .run = skip_padding,
       .concerns =
           [](const Node& node) { return node.as<composites::SoftmaxProduct>() != nullptr; },
       .not_for = {Gpu, Microcontroller},
       .depends_on_batch = true},
      // This comes after projections merge, since it is another use of them.
      {.name = "guard-key-ranges",
       .run = guard_key_ranges,
       .is_optional = false,
       .concerns = is_composite,
       .not_for = {Cpu, Microcontroller}},
      {.name = "separate-windows",
       .run = separate_windows,
       .rounds_differently = true,
       .concerns =
           [](const Node& node) {
             return node.control() ||
                    (node.as<prim::Reduce>() && node.as<prim::Reduce>()->rank > 1);
           },
       .not_for = {Microcontroller}},
      {.name = "pair-products",
       .run =
           [=](const Graph& graph) {
             return pair_products(graph,
                                  {schedule::kVectorsInPairedTile * core.lanes(DType::F32),
                                   schedule::longest_sum_in_cache(core), core.level2_cache_bytes});
           },
       .rounds_differently = true,
       .concerns = [=](const Node& node) { return core.has_separate_adders && is_product(node); }},
      {.name = "split-sums",
       .run =
           [=](const Graph& graph) {
             return (core.is_reproducible ? split_sums_of_weights : split_sums)(
                 graph, schedule::longest_sum_in_cache(core));
           },
       .rounds_differently = true,
       .concerns =
           [=](const Node& node) {
             return node.control() || has_long_sum(node, schedule::longest_sum_in_cache(core));
           },
       .not_for = {Gpu, Microcontroller}},
      {.name = "split-rows",
       .run = [=](const Graph& graph) { return split_rows(graph, core.multiprocessors); },
       .rounds_differently = true,
       .not_for = {Cpu, Microcontroller}},
      {.name = "split-scans",
       .run = [=](const Graph& graph) { return split_scans(graph, core.multiprocessors); },
       .rounds_differently = true,
       .concerns = [](const Node& node) { return node.as<prim::Scan>() || node.control(); },
       .not_for = {Cpu, Microcontroller}},
      {.name = "sort-updates",
       .run =
           [=](const Graph& graph) {
             return sort_updates(graph, schedule::kWarp * core.multiprocessors);
           },
       .concerns = [](const Node& node) { return node.as<prim::Scatter>() || node.control(); },
       .not_for = {Cpu, Microcontroller}},
      // This comes after that, whose sorts may be long.
      {.name = "split-sorts",
       .run = [=](const Graph& graph) { return split_sorts(graph, core.multiprocessors); },
       .concerns = [](const Node& node) { return node.as<prim::Sort>() || node.control(); },
       .not_for = {Cpu, Microcontroller}},
      // Without this, contractions run as plain reductions.
      {.name = "pack-operands",
       .run = [=](const Graph& graph) { return pack_operands(graph, panel); },
       .concerns = is_product},
      {.name = "lay-out-tiles",
       .run = [=](const Graph& graph) { return lay_out_tiles(graph, core.rounds_to_tf32); },
       .rounds_differently = true,
       .concerns = is_product,
       .not_for = {Cpu, Microcontroller}},
      // These two come after that, since parts of an operand lie as all of it does.
      {.name = "split-depths",
       .run =
           [=](const Graph& graph) {
             return split_depths(graph, std::bind_front(cost_of_parts, core));
           },
       .rounds_differently = true,
       .concerns = is_product,
       .not_for = {Cpu, Microcontroller}},
      {.name = "split-keys",
       .run = [=](const Graph& graph) { return split_keys(graph, 3 * core.multiprocessors); },
       .rounds_differently = true,
       .concerns = is_composite,
       .not_for = {Cpu, Microcontroller}},
      {.name = "hoist-copies",
       .run = hoist_copies,
       .concerns = [](const Node& node) { return node.control() != nullptr; },
       .not_for = {Microcontroller}},
      // This comes after packing, so that a weight is transposed, scaled and packed here, and
      // stored once.
      {.name = "fold-constants", .run = fold_constants},
      // Up to here a weight that is an input has been treated as any other fixed value. One of
      // these two gives it its value, and does once what depends on nothing else.
      {.name = "bake-weights",
       .run_in_context = [=](const Graph& graph,
                             PassContext& context) { return bake(graph, *context.weights, core); },
       .is_wanted =
           [](const Graph& graph, const PassContext& context) {
             return has_weights(graph) && context.weights;
           },
       .is_optional = false},
      {.name = "split-binding",
       .run_in_context =
           [](const Graph& graph, PassContext& context) {
             Binding binding = split_off_binding(graph);
             context.binding = std::move(binding.bind);
             return std::move(binding.call);
           },
       .is_wanted = [](const Graph& graph, const PassContext&) { return has_weights(graph); },
       .is_optional = false},
  };
}

}  // namespace

bool Pass::suits(const Core& core) const {
  return !contains(not_for, core.processor) && !(depends_on_batch && core.is_reproducible);
}

std::vector<Pass> Pipeline::rewrites() const {
  std::vector<Pass> found = passes;
  std::erase_if(found, [&](const Pass& x) { return !x.run || !x.suits(core); });
  return found;
}

Pipeline standard_pipeline(const Target& target, Chooser* chooser) {
  const Core planned_for = with_share_of_cache(target.core, chooser);
  return {.passes = standard_passes(target, chooser),
          .lower = [=](const Graph& graph) { return lower::to_program(graph, planned_for); },
          .machine = target.machine,
          .core = planned_for};
}

Pipeline without_passes(Pipeline pipeline, const std::vector<std::string>& names) {
  std::vector<std::string_view> optional;
  for (const Pass& pass : pipeline.passes) {
    if (pass.is_optional) optional.push_back(pass.name);
  }
  for (const std::string& name : names) {
    if (contains(optional, name)) continue;
    fail("there is no optional pass {}; the passes are {}", quote(name), fmt::join(optional, ", "));
  }
  std::erase_if(pipeline.passes, [&](const Pass& pass) { return contains(names, pass.name); });
  return pipeline;
}

kernels::Optimize kernel_optimizer(const Target& target, const std::vector<std::string>& disabled) {
  return [=](std::shared_ptr<const Graph> graph) {
    for (const Pass& pass : without_passes(standard_pipeline(target), disabled).rewrites()) {
      if (!pass.concerns || std::ranges::any_of(graph->nodes(), pass.concerns))
        graph = pass.run(*graph);
    }
    return graph;
  };
}

}  // namespace ingot
