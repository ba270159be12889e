// Layers in narrow types: close to float32, and as the interpreter defines them on every target.
#include <cmath>

#include "compile/schedule_test.hpp"
#include "driver/calibration/sample_set.hpp"
#include "driver/calibration/upgrades.hpp"
#include "ops/composites.hpp"
#include "rewrite/precision/layers.hpp"
#include "rewrite/sign.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using enum DType;

class NarrowLayers : public ScheduleTest {
 protected:
  void SetUp() override {
    const auto trained = [&](std::vector<int64_t> shape) {
      return constant(graph, trained_weights(random, std::move(shape)));
    };
    const Value rows = input({n, 256});
    const Value image = input({2, 32, 9, 8});
    const Window window{{3, 2, 1, 1, 1}, {3, 1, 2, 0, 2}};
    for (const Value& y :
         {matmul(rows, trained({256, 200})), matmul(rows, trained({256, 77})),
          matmul(input({3, 5, 67}), trained({67, 40})),
          convolution(image, trained({19, 32, 3, 3}), window, 1),
          convolution(maximum(image, 0), trained({19, 32, 3, 3}), window, 1),
          convolution(maximum(image, 0), trained({64, 32, 1, 1}), Window(2, {1, 2}), 1)})
      graph.add_output(std::to_string(graph.outputs().size()), y);
    for (const std::vector<int64_t>& shape :
         {std::vector<int64_t>{13, 256}, {2, 32, 9, 8}, {3, 5, 67}})
      inputs.push_back(trained_weights(random, shape));
  }

  std::unique_ptr<Graph> narrowed(DType type) const {
    const std::vector<Layer> layers = find_layers(graph);
    EXPECT_EQ(layers.size(), 5);
    return replace_layers(graph, layers, [&](int layer, Value x) {
      // The statistics only guide the rounding, so they need not be right.
      const int channels = layers[layer].channels_last(x).dim(-1).constant_term();
      const ChannelStatistics statistics{
          transformed(sequence(0, channels), [](int c) { return 0.01 * (c % 3); }),
          transformed(sequence(0, channels), [](int c) { return 1.0 + c % 2; })};
      const bool is_unsigned = type == I8 && target.core.dot_lhs == U8;
      return in_narrow_type(layers[layer], x, {type, is_unsigned ? U8 : type, &statistics});
    });
  }

  void expect_close(DType type, double error, const char* schedule) {
    const auto narrow = narrowed(type);
    Compiled compiled(*narrow, target);
    EXPECT_THAT(compiled.schedules(), HasSubstr(schedule));
    const std::vector<Tensor> outputs = compiled.call(inputs);
    EXPECT_LT(relative_error(outputs, interpret(graph, inputs)), error);
    // A rounding may fall the other way.
    EXPECT_LT(relative_error(outputs, interpret(*narrow, inputs)), error / 10);

    inputs[0].elements<float>()[256 + 5] = NAN;
    for (float& x : inputs[0].elements<float>().subspan(2 * 256, 256)) x *= 1e6;
    const std::vector<Tensor> unusual = compiled.call(inputs);
    EXPECT_LT(relative_error(unusual, interpret(graph, inputs)), error);
    EXPECT_TRUE(std::ranges::equal(unusual[0].elements<float>().first(200),
                                   outputs[0].elements<float>().first(200)));
  }

  std::vector<Tensor> inputs;
};

TEST_P(NarrowLayers, Int16) { expect_close(I16, 1e-3, "int16"); }

TEST_P(NarrowLayers, Int8) {
  if (target.core.dot_rhs != I8) target.core.dot_lhs = U8;
  expect_close(I8, 2e-2, "int8");
}

TEST_P(NarrowLayers, Bfloat16) { expect_close(BF16, 4e-3, "bfloat16"); }

// Only machine code takes narrow types. Where a target lacks an instruction, its portable
// definition runs.
INSTANTIATE_TEST_SUITE_P(EachTarget, NarrowLayers,
                         ::testing::Values("x86-64-v2", "x86-64-v3", "x86-64-v4-vnni",
                                           "x86-64-v4-amx", "aarch64", "host"),
                         target_name);

TEST(Calibration, UpgradesComeInTheOrderOfTheirGainForTheirError) {
  const std::vector<Upgrade> order =
      order_upgrades({{{4, 1}, {6, 9}}, {{-1, 0}, {3, 1}}, {{1, 2}, {9, 4}}, {{-1, 0}, {0, 1}}});
  const auto pairs = transformed(order, [](Upgrade x) { return std::pair(x.layer, x.type); });
  EXPECT_EQ(pairs, (std::vector<std::pair<int, int>>{{0, 0}, {1, 1}, {2, 1}, {0, 1}}));
}

TEST(Calibration, OnlyWhatIsProvedNotNegativeLosesItsSign) {
  Graph graph;
  const Value x = graph.add_input("x", {F32, {1, 2, 8}});
  const auto pooled = [](Value y) {
    return reduce(windows(y, {{3, 2, 1, 1, 1}}, Scalar::lowest(F32)), ScalarOp::Max, {-1});
  };
  for (const Value& y : {maximum(x, 0), minimum(maximum(x, 0), 6), pooled(maximum(x, 0)),
                         concat({maximum(x, 1), maximum(x, 0)}, 1)})
    EXPECT_TRUE(is_never_negative(y));
  for (const Value& y : {x, maximum(x, -1), maximum(x, 0) - 1, minimum(maximum(x, 0), x), pooled(x),
                         pad(maximum(x, 0), {0, 0, 1}, {0, 0, 1}, {F32, -1})})
    EXPECT_FALSE(is_never_negative(y));
}

}  // namespace
}  // namespace ingot::test
