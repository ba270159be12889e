// Weights in groups: the rewrite stays near the graph, and the schedule equals the rewrite.
#include <gmock/gmock.h>

#include <cmath>

#include "compile/harness.hpp"
#include "driver/weights.hpp"
#include "graph/builder.hpp"
#include "ops/composites.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

Value random_weights(Graph& graph, const Shape& shape) {
  Graph source;
  source.add_input("", {DType::F32, shape});
  return constant(graph, random_inputs(source, shape.size())[0]);
}

double relative_distance(const Tensor& a, const Tensor& b) {
  double errors = 0;
  double squares = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    errors += std::pow(a.elements<float>()[i] - b.elements<float>()[i], 2);
    squares += std::pow(b.elements<float>()[i], 2);
  }
  return std::sqrt(errors / squares);
}

TEST(Quantize, ProductsAndTablesOnEachTarget) {
  Graph graph;
  const Value x = graph.add_input("x", {DType::F32, {2, Sym::dim("n"), 70}});
  const Value image = graph.add_input("image", {DType::F32, {1, 8, 5, 5}});
  graph.add_output("ragged", matmul(x, random_weights(graph, {70, 45})) + 1);
  graph.add_output("on the left", matmul(random_weights(graph, {64, 70}), transpose(x, {0, 2, 1})));
  graph.add_output("windows", convolution(image, random_weights(graph, {16, 8, 3, 3}),
                                          {{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}, 1));
  graph.add_output(
      "table", take(random_weights(graph, {70, 40}), arg_extreme(x, ScalarOp::Max, -1, false), 0));

  for (const char* name : {"x86-64-v2", "x86-64-v3", "x86-64-v3-vnni", "x86-64-v4",
                           "x86-64-v4-vnni", "aarch64", "aarch64-nodot", "c", "opencl"}) {
    const Target target = find_target(name);
    for (const auto& [format, bound] : {std::pair("int8", 0.01), {"int4", 0.12}}) {
      SCOPED_TRACE(fmt::format("{} on {}", format, name));
      int reports = 0;
      const CompileOptions options{.quantize = format,
                                   .on_quantized = [&](const QuantizedWeight& weight) {
                                     reports += weight.error > bound / 10 && weight.error < bound &&
                                                weight.new_bytes < weight.old_bytes / 2;
                                   }};
      std::optional<WeightValues> values = WeightValues();
      const auto quantized = quantize(graph, values, target.core, options);
      EXPECT_EQ(reports, 4);
      Compiled code(graph, target, {.quantize = format});
      for (const int rows : {1, 7}) {
        std::vector<Tensor> inputs = random_inputs(graph, 0, {{"n", rows}});
        const auto exact = interpret(graph, inputs);
        const auto compiled = code.call(inputs);
        for (size_t i = inputs.size(); i < quantized->inputs().size(); ++i)
          inputs.push_back(values->at(quantized->inputs()[i].name));
        const auto expected = interpret(*quantized, inputs);
        for (size_t i = 0; i < exact.size(); ++i) {
          EXPECT_LT(relative_distance(expected[i], exact[i]), bound) << i;
          EXPECT_LT(relative_distance(compiled[i], expected[i]), 1e-6) << i;
        }
      }
    }
  }
}

}  // namespace
}  // namespace ingot::test
