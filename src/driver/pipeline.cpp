// The way from an imported graph to machine code, from top to bottom.
#include "driver/pipeline.hpp"

#include <cmath>

#include "base/complex.hpp"
#include "base/file.hpp"
#include "base/vectors.hpp"
#include "driver/calibration/calibrate.hpp"
#include "driver/calibration/static_quantization.hpp"
#include "driver/gpu_code.hpp"
#include "driver/linked_operators.hpp"
#include "driver/weights.hpp"
#include "graph/printer.hpp"
#include "kernels/lower.hpp"
#include "lower/lower.hpp"
#include "ops/attention/softmax_product.hpp"
#include "ops/quantized/quantization.hpp"
#include "ops/weight_gradient.hpp"
#include "plan/plan.hpp"
#include "rewrite/gpu/passes.hpp"
#include "rewrite/partition.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/precision/layers.hpp"
#include "rewrite/weights/grouped_products.hpp"
#include "runtime/embedded/cpu.hpp"
#include "schedule/cpu/tile.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/tiling.hpp"
#include "schedule/kind.hpp"
#include "schedule/long_sums.hpp"
#include "schedule/micro/patches.hpp"

namespace ingot {
namespace {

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

std::unique_ptr<Graph> use_bfloat16_where_faster(const Graph& graph, const Core& core,
                                                 const WinogradTile& tile,
                                                 const CompileOptions& options) {
  if (!core.multiplies_bfloat16 && options.on_note)
    options.on_note(
        "the target multiplies bfloat16 no faster than float32, so the model keeps its precision");
  std::vector<Layer> layers = find_layers(graph);
  std::erase_if(layers, [&](const Layer& layer) {
    const Node& first = *layer.products[0];
    return !core.multiplies_bfloat16 || (first.as<composites::Convolution>() && tile(first) == 4);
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

bool has_weights(const Graph& graph) {
  return std::ranges::any_of(graph.inputs(),
                             [](const NamedValue& x) { return x.value.node().is_fixed; });
}

bool quantizes_statically(const CompileOptions& options) {
  return !options.quantize.empty() && !options.calibrate.empty();
}

/// Firmware would be refused anyway, but only after a long calibration.
void check_fixed_inputs(const Graph& graph) {
  for (const NamedValue& input : graph.inputs()) {
    if (!std::ranges::all_of(input.value.shape(), &Sym::is_constant))
      fail("{} is {}, but firmware needs fixed sizes; give those of the inputs with --input-shapes",
           quote(input.name), input.value.type());
  }
}

/// The rewrites, for the graphs that come up while a kernel is lowered.
kernels::Optimize optimizer(const Target& target, const std::vector<std::string>& disabled = {}) {
  return [=](std::shared_ptr<const Graph> graph) {
    for (const Pass& pass : without_passes(standard_pipeline(target), disabled).rewrites()) {
      if (!pass.concerns || std::ranges::any_of(graph->nodes(), pass.concerns))
        graph = pass.run(*graph);
    }
    return graph;
  };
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
       .run = [=](const Graph& graph) { return kernels::raise_kernels(graph, optimizer(target)); },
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

/// Tells the user of each stage, and keeps its result if they asked for that.
class Observer {
 public:
  explicit Observer(const CompileOptions& options) : options_(options) {}

  const CompileOptions& options() const { return options_; }

  void start(std::string_view stage) {
    stage_ = stage;
    if (options_.on_stage) options_.on_stage(stage);
  }

  void dump(const auto& result) { dump(stage_, result); }

  void dump(std::string_view name, const auto& result) {
    if (options_.dump_to.empty()) return;
    make_folder(options_.dump_to);
    write_file(options_.dump_to / fmt::format("{}-{}.txt", dumps_++, name), print(result));
  }

 private:
  const CompileOptions& options_;
  std::string_view stage_ = "import";
  int dumps_ = 0;
};

/// Adds to `others` the function that binds the weights, if there are any that come later.
loops::Program lower_model(const ImportedFunction& function, const Pipeline& pipeline,
                           Observer& observer, loops::Programs& others) {
  std::shared_ptr<const Graph> graph = function.graph;
  PassContext context{observer.options(), has_weights(*graph) ? function.weights : WeightValues()};
  for (const Pass& pass : pipeline.passes) {
    if (pass.is_wanted && !pass.is_wanted(*graph, context)) continue;
    observer.start(pass.name);
    if (pass.suits(pipeline.core) &&
        (!pass.concerns || std::ranges::any_of(graph->nodes(), pass.concerns)))
      graph = pass.run ? pass.run(*graph) : pass.run_in_context(*graph, context);
    observer.dump(*graph);
  }
  observer.start("schedule");
  if (context.binding) others.emplace_back(pipeline.lower(*context.binding)).name = "bind";
  if (!observer.options().dump_to.empty())
    observer.dump("plan", plan::make_plan(*graph, pipeline.core, schedule::kind_of));
  loops::Program program = pipeline.lower(*graph);
  if (pipeline.core.is_microcontroller()) program.graph = graph;
  return program;
}

/// Converters leave a scale of 0 on integers that stand for themselves.
bool is_usable(const PortScales& port) {
  return !port.scales.empty() &&
         std::ranges::all_of(port.scales, [](float x) { return std::isfinite(x) && x != 0; });
}

/// A function whose graph has come before shares that one's code and weights.
loops::Programs lower_functions(const ImportedFunctions& functions, const Pipeline& pipeline,
                                Observer& observer) {
  loops::Programs programs;
  loops::Programs others;
  for (const ImportedFunction& function : functions) {
    const size_t first =
        std::ranges::find(functions, function.graph, &ImportedFunction::graph) - functions.begin();
    programs.push_back(first < programs.size() ? alias_of(programs[first], first)
                                               : lower_model(function, pipeline, observer, others));
  }
  for (size_t i = 0; i < programs.size(); ++i) {
    const auto present = [&](std::vector<loops::Program::Port>& ports, const auto& names) {
      for (loops::Program::Port& port : ports) {
        if (functions[i].complex_ports.contains(port.name) && !is_complex(port.type.dtype)) {
          port.type.dtype = complex_type(port.type.dtype);
          port.type.shape.pop_back();
        }
        if (const auto found = functions[i].scales.find(port.name);
            found != functions[i].scales.end() && is_usable(found->second))
          port.scales = found->second;
        if (names.contains(port.name)) port.name = names.at(port.name);
      }
    };
    programs[i].name = functions[i].name;
    present(programs[i].inputs, functions[i].input_names);
    present(programs[i].outputs, functions[i].output_names);
  }
  std::ranges::move(others, std::back_inserter(programs));
  return programs;
}

void add_variant(Executable::State& state, loops::Programs programs, Machine machine, size_t count,
                 Observer& observer) {
  uint64_t unused_features =
      embedded::kDotFeatures | embedded::kFloatDotFeatures | embedded::kMatrixFeatures;
  for (int position = 0; loops::Program& program : programs) {
    program.position = position++;
    observer.dump(program);
    if (observer.options().on_note)
      std::ranges::for_each(program.notes, observer.options().on_note);
    for (const loops::Function& kernel : program.kernels) {
      if (kernel.has_dot) unused_features &= ~embedded::kDotFeatures;
      if (kernel.has_float_dot) unused_features &= ~embedded::kFloatDotFeatures;
      if (kernel.has_matrix_product) unused_features &= ~embedded::kMatrixFeatures;
    }
  }
  operators_for(programs, machine);  // This refuses them before the code is made.
  // A model that multiplies no narrow numbers also runs where those instructions are lacking.
  machine.required_features &= ~unused_features;
  machine.variant = state.variants.size();
  machine.has_fallback = machine.variant + 1 < count;

  observer.start("generate-code");
  std::vector<emit::Object> objects =
      machine.is_source() ? std::vector<emit::Object>() : emit::compile(programs, machine);
  std::vector<std::string> images;
  if (machine.has_gpu()) images = compile_for_gpu(programs, machine, observer.options().dump_to);
  state.variants.push_back(
      {std::move(programs), std::move(machine), std::move(objects), std::move(images)});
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

Executable compile(const ImportedFunctions& functions, const std::vector<Pipeline>& pipelines,
                   const CompileOptions& options, const std::filesystem::path& source) {
  const auto state = std::make_shared<Executable::State>();
  state->source = source;
  for (const auto& [scope, path] : options.parameters)
    state->parameters.push_back({scope, absolute(path)});
  check_precision_options(options);
  Observer observer(options);
  observer.dump(*functions[0].graph);
  // This is the same for all targets, so it is done once.
  const bool is_static = quantizes_statically(options);
  if (is_static && pipelines[0].core.is_microcontroller()) check_fixed_inputs(*functions[0].graph);
  if (is_static) observer.start("quantize");
  const ImportedFunctions model =
      is_static ? quantize_statically(functions, pipelines[0].core, options) : functions;
  if (is_static) observer.dump(*model[0].graph);
  for (const Pipeline& pipeline : pipelines) {
    add_variant(*state,
                lower_functions(model, without_passes(pipeline, options.disabled_passes), observer),
                pipeline.machine, pipelines.size(), observer);
  }
  return Executable(state);
}

Executable compile(const Graph& graph, const Pipeline& pipeline, const CompileOptions& options,
                   const std::filesystem::path& source) {
  const std::shared_ptr<const Graph> borrowed(&graph, [](const Graph*) {});
  return compile(ImportedFunctions{{"main", borrowed}}, std::vector{pipeline}, options, source);
}

Executable compile(const Graph& graph, const Target& target, const CompileOptions& options,
                   const std::filesystem::path& source) {
  return compile(graph, standard_pipeline(target), options, source);
}

Executable compile(const std::vector<kernels::Definition>& definitions,
                   const CompileOptions& options) {
  const auto state = std::make_shared<Executable::State>();
  Observer observer(options);
  const std::vector<Target> targets = find_targets(options);
  for (const Target& target : targets) {
    observer.start("schedule");
    const bool raises = contains(
        transformed(without_passes(standard_pipeline(target), options.disabled_passes).rewrites(),
                    std::mem_fn(&Pass::name)),
        "raise-kernels");
    add_variant(*state,
                transformed(definitions,
                            [&](const kernels::Definition& x) {
                              return kernels::lower(x, target.core,
                                                    raises
                                                        ? optimizer(target, options.disabled_passes)
                                                        : kernels::Optimize());
                            }),
                target.machine, targets.size(), observer);
  }
  return Executable(state);
}

}  // namespace ingot
