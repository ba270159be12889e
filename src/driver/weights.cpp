#include "driver/weights.hpp"

#include <cmath>

#include "base/text.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/quantize_weights.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

std::vector<Tensor> compute_fixed(const Values& fixed, const WeightValues& values) {
  if (fixed.empty()) return {};
  const auto graph = graph_of_fixed(fixed);
  return compile(*graph, find_target("host"))
      .load({})
      ->call(transformed(graph->inputs(), [&](const NamedValue& x) { return values.at(x.name); }));
}

}  // namespace

std::unique_ptr<Graph> quantize(const Graph& graph, std::optional<WeightValues>& values,
                                const Core& core, const CompileOptions& options) {
  if (options.quantize != "int8" && options.quantize != "int4")
    fail("weights can be quantised to int8 or int4, and not to {}", quote(options.quantize));
  if (core.is_microcontroller())
    fail("firmware takes a model that is quantised already, as by TFLite's converter");

  const int bits = options.quantize == "int8" ? 8 : 4;
  // Of a table that is bound later, only the rows that are used are ever read from its file.
  const GroupFormat format{bits, values.has_value()};

  std::vector<QuantizedWeight> reports;
  Values squares;
  const OnQuantized note = [&](int64_t old_bytes, int64_t new_bytes, Value sums) {
    if (contains(squares, sums)) return;
    reports.push_back(
        {sums.graph().origin() ? sums.graph().origin()->str() : "", old_bytes, new_bytes, NAN});
    squares.push_back(sums);
  };
  const auto lifted =
      values ? with_weights_as_inputs(graph, kFewestQuantizedElements, *values) : nullptr;
  auto quantized =
      quantize_weights(lifted ? *lifted : graph, format, options.on_quantized ? note : nullptr);
  for (size_t i = 0;
       const Tensor& sums : values ? compute_fixed(squares, *values) : std::vector<Tensor>()) {
    const std::span<float> both = sums.elements<float>();
    reports[i++].error = both[1] == 0 ? 0 : std::sqrt(both[0] / both[1]);
  }
  for (const QuantizedWeight& report : reports) options.on_quantized(report);
  return quantized;
}

std::unique_ptr<Graph> bake(const Graph& graph, const WeightValues& values) {
  const Values bound = values_to_bind(graph);
  const std::vector<Tensor> packed = compute_fixed(bound, values);
  return with_weights_bound(
      graph, bound, [&](Graph& target, const std::string& name, const TensorType&) {
        return constant(target, name.starts_with(kPackedPrefix)
                                    ? packed[std::stoi(name.substr(kPackedPrefix.size()))]
                                    : values.at(name.substr(kWeightPrefix.size())));
      });
}

Binding split_off_binding(const Graph& graph) {
  const Values bound = values_to_bind(graph);
  return {graph_of_fixed(bound),
          with_weights_bound(graph, bound,
                             [](Graph& target, const std::string& name, const TensorType& type) {
                               return target.add_input(name, type);
                             })};
}

}  // namespace ingot
