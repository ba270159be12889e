#include "driver/calibration/static_quantization.hpp"

#include "base/vectors.hpp"
#include "driver/calibration/sample_set.hpp"
#include "driver/weights.hpp"
#include "graph/builder.hpp"
#include "rewrite/fixed_point/conditions.hpp"
#include "rewrite/fixed_point/quantize_graph.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

/// The graph with two more outputs, which hold the least and the greatest element of each value.
std::unique_ptr<Graph> with_extremes(const Graph& graph, const Values& values) {
  std::unordered_map<Value, Value> copies;
  auto probe = rebuild(
      graph, [&](Graph& target, const Node& node, const Values& in) -> std::optional<Values> {
        if (node.graph != &graph || node.as<prim::View>()) return std::nullopt;
        Values results = target.add(node.primitive, in).results();
        for (int i = 0; const Value& x : results) copies[{&node, i++}] = x;
        return results;
      });
  for (size_t i = 0; const NamedValue& input : graph.inputs())
    copies[input.value] = probe->inputs()[i++].value;
  for (const ScalarOp op : {ScalarOp::Min, ScalarOp::Max}) {
    const auto extreme = [&](Value x) {
      return reshape(reduce(copies.at(x), op, sequence(0, x.rank())), {1});
    };
    probe->add_output(fmt::format("ingot.{}", info(op).name),
                      concat(transformed(values, extreme), 0));
  }
  return probe;
}

/// Those of the samples that aren't held back, and those of all.
std::array<fixed_point::Ranges, 2> measure_ranges(const Graph& graph, const SampleSet& samples,
                                                  const Target& host) {
  const Values values = fixed_point::values_to_measure(graph);
  if (values.empty()) return {};
  const std::shared_ptr<Module> probe = compile(*with_extremes(graph, values), host).load({});
  std::array<fixed_point::Ranges, 2> found;
  for (int64_t sample = 0; sample < samples.count(); ++sample) {
    const std::vector<Tensor> outputs = samples.call(*probe, sample);
    const size_t own = graph.outputs().size();
    check_measurable(part(outputs, 0, own), sample);
    for (fixed_point::Ranges& ranges :
         std::span(found).subspan(SampleSet::is_held_back(sample) ? 1 : 0)) {
      for (size_t i = 0; i < values.size(); ++i) {
        ranges[values[i]].include(outputs[own].elements<float>()[i],
                                  outputs[own + 1].elements<float>()[i]);
      }
    }
  }
  return found;
}

/// A label's distance from another means nothing, so integers count only if there are no floats.
std::vector<Tensor> measured(std::vector<Tensor> outputs) {
  const auto is_real = [](const Tensor& x) { return is_float(x.dtype()); };
  if (std::ranges::any_of(outputs, is_real)) std::erase_if(outputs, std::not_fn(is_real));
  return outputs;
}

double error_on_held_back(const Graph& quantized, Module& reference, const SampleSet& samples,
                          const Target& host) {
  const std::shared_ptr<Module> module = compile(quantized, host).load({});
  double largest = 0;
  for (int64_t sample = 0; sample < samples.count(); ++sample) {
    if (!SampleSet::is_held_back(sample)) continue;
    largest = std::max(largest, relative_error(measured(samples.call(*module, sample)),
                                               measured(samples.call(reference, sample))));
  }
  return largest;
}

std::unique_ptr<Graph> quantize_and_report(const Graph& graph, const Core& core,
                                           const CompileOptions& options) {
  const SampleSet samples(graph, options.calibrate);
  const Target host = find_target(CompileOptions{.reproducible = core.is_reproducible});
  Calibration report{.held_back = samples.count() / 3, .is_static = true};
  const std::unique_ptr<Graph> plain = fixed_point::absorb_conditions(graph);
  const auto [of_most, of_all] = measure_ranges(*plain, samples, host);
  auto quantized =
      fixed_point::quantize_graph(*plain, of_all, [&](const Node& product, bool is_quantized) {
        report.layers.push_back({product.origin ? product.origin->str() : "a product",
                                 is_quantized ? DType::I8 : DType::F32});
      });
  if (std::ranges::count(report.layers, DType::I8, &Calibration::Layer::type) == 0)
    fail("{}",
         report.layers.empty()
             ? "the model has no matmul or convolution of float32 to quantise, outside its loops "
               "and branches"
             : "no layer can be quantised, since the samples give their inputs no finite range");
  // The model covers all samples. One that has not seen them all shows what new inputs will meet.
  const auto trial = fixed_point::quantize_graph(*plain, of_most, [](const Node&, bool) {});
  const std::shared_ptr<Module> reference = compile(graph, host).load({});
  report.error = std::max(error_on_held_back(*trial, *reference, samples, host),
                          error_on_held_back(*quantized, *reference, samples, host));
  if (options.on_calibrated) {
    options.on_calibrated(report);
  } else if (options.on_note && report.error > kLargeStaticError) {
    options.on_note(report.str());
  }
  return quantized;
}

}  // namespace

ImportedFunctions quantize_statically(ImportedFunctions functions, const Core& core,
                                      const CompileOptions& options) {
  const ImportedFunction first = functions[0];
  if (std::ranges::count(functions, first.graph, &ImportedFunction::graph) < functions.size())
    fail("the model has several functions, and samples can calibrate only one");
  const std::shared_ptr<const Graph> quantized = quantize_and_report(
      first.weights ? *bake(*first.graph, *first.weights, core) : *first.graph, core, options);
  for (ImportedFunction& function : functions) function.graph = quantized;
  return functions;
}

}  // namespace ingot
