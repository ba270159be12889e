#include "driver/compile.hpp"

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
#include "plan/plan.hpp"
#include "runtime/embedded/cpu.hpp"
#include "schedule/kind.hpp"

namespace ingot {
namespace {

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

/// Firmware would be refused anyway, but only after a long calibration.
void check_fixed_inputs(const Graph& graph) {
  for (const NamedValue& input : graph.inputs()) {
    if (!std::ranges::all_of(input.value.shape(), &Sym::is_constant))
      fail("{} is {}, but firmware needs fixed sizes; give those of the inputs with --input-shapes",
           quote(input.name), input.value.type());
  }
}

}  // namespace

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
                              return kernels::lower(
                                  x, target.core,
                                  raises ? kernel_optimizer(target, options.disabled_passes)
                                         : kernels::Optimize());
                            }),
                target.machine, targets.size(), observer);
  }
  return Executable(state);
}

}  // namespace ingot
