#include "driver/weights.hpp"

#include <cmath>
#include <unordered_set>

#include "base/aligned.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/weights/quantize_weights.hpp"

namespace ingot {
namespace {

/// A round reads at least so much of the weights, which repays the compile of its kernels.
constexpr size_t kFewestBytesInRound = 128 << 20;
constexpr size_t kMostRounds = 16;

std::vector<Tensor> compute_round(const Values& fixed, const WeightValues& values,
                                  const Target& host) {
  const auto graph = graph_of_fixed(fixed);
  const auto weights =
      transformed(graph->inputs(), [&](const NamedValue& x) { return aligned(values.at(x.name)); });
  std::vector<Tensor> results = compile(*graph, host).load({})->call(weights);
  for (const Tensor& weight : weights) release_pages(weight.bytes());
  return results;
}

/// It works in rounds, so that only a part of the weights is in memory at once.
std::vector<Tensor> compute_fixed(const Values& fixed, const WeightValues& values,
                                  const Core& core) {
  const Target host = find_target(CompileOptions{.reproducible = core.is_reproducible});
  size_t all_bytes = 0;
  for (const auto& [name, weight] : values) all_bytes += weight.byte_size();
  const size_t round_bytes = std::max(kFewestBytesInRound, all_bytes / kMostRounds);

  std::vector<Values> rounds;
  std::unordered_set<Value> seen;
  for (size_t bytes_so_far = 0; const Value& value : fixed) {
    size_t bytes = 0;
    visit_ancestors(
        value, [&](Value x) { return !seen.contains(x); },
        [&](Value x) {
          seen.insert(x);
          if (x.node().as<prim::Input>())
            bytes += product(x.shape()).constant_term() * size_of(x.dtype());
        });
    if (rounds.empty() || (bytes > 0 && bytes_so_far >= round_bytes)) {
      rounds.emplace_back();
      bytes_so_far = 0;
    }
    rounds.back().push_back(value);
    bytes_so_far += bytes;
  }
  std::vector<Tensor> results;
  for (const Values& round : rounds)
    results = joined(std::move(results), compute_round(round, values, host));
  return results;
}

}  // namespace

bool has_weights(const Graph& graph) {
  return std::ranges::any_of(graph.inputs(),
                             [](const NamedValue& x) { return x.value.node().is_fixed; });
}

std::unique_ptr<Graph> quantize(const Graph& graph, std::optional<WeightValues>& values,
                                const Core& core, const CompileOptions& options) {
  if (options.quantize != "int8" && options.quantize != "int4")
    fail("weights can be quantised to int8 or int4, and not to {}", quote(options.quantize));
  if (core.is_microcontroller())
    fail(
        "firmware needs activations in int8 too, so quantise to int8 with samples to calibrate "
        "with, as in --quantize int8 --calibrate SAMPLES.npz");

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
  for (size_t i = 0; const Tensor& sums :
                     values ? compute_fixed(squares, *values, core) : std::vector<Tensor>()) {
    const std::span<float> both = sums.elements<float>();
    reports[i++].error = both[1] == 0 ? 0 : std::sqrt(both[0] / both[1]);
  }
  for (const QuantizedWeight& report : reports) options.on_quantized(report);
  return quantized;
}

std::unique_ptr<Graph> bake(const Graph& graph, const WeightValues& values, const Core& core) {
  const Values bound = values_to_bind(graph);
  std::unordered_map<Value, Tensor> packed;
  for (size_t i = 0; const Tensor& tensor : compute_fixed(bound, values, core))
    packed[bound[i++]] = tensor;
  return with_weights_bound(graph, bound, [&](Graph& target, const std::string&, Value old) {
    const auto* weight = old.node().as<prim::Input>();
    return constant(target,
                    weight ? values.at(graph.inputs()[weight->position].name) : packed.at(old));
  });
}

Binding split_off_binding(const Graph& graph) {
  const Values bound = values_to_bind(graph);
  return {graph_of_fixed(bound),
          with_weights_bound(graph, bound, [](Graph& target, const std::string& name, Value old) {
            return target.add_input(name, old.type());
          })};
}

}  // namespace ingot
