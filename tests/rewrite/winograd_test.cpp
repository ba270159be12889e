#include <gmock/gmock.h>

#include <cmath>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/printer.hpp"
#include "ops/composites.hpp"
#include "ops/weight_gradient.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/winograd/risk.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

using namespace winograd;

std::unique_ptr<Graph> with_tiles_of(int side, const Graph& graph) {
  return use_winograd(graph, [=](const Node&) { return side; });
}

TEST(Winograd, KeepsTheOutputsForAnyWindow) {
  for (unsigned seed = 0; seed < seed_count(96); ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
    const int rank = 1 + below(3);
    const int64_t transformed_axis = below(rank);
    Window window;
    Shape sizes{1 + below(2), 3};
    std::vector<int64_t> filter_sizes{2, 3};
    for (int axis = 0; axis < rank; ++axis) {
      const bool is_free = axis != transformed_axis;
      const int64_t stride = 1 + below(3);
      const int64_t dilation = is_free || stride == 1 ? 1 + below(4 - rank) : 1;
      filter_sizes.push_back((is_free ? 1 : stride + 1) + below(12 / rank - 1));
      window.push_back({filter_sizes.back(), stride, dilation, below(4) - 1, below(4) - 1});
      sizes.push_back(window.back().span() + 2 + below(12 / rank));
    }
    Graph graph;
    Value image = graph.add_input("x", {DType::F32, sizes});
    if (seed % 3 == 0) {
      sizes[2] = Sym::dim("n");
      image = concat({image, graph.add_input("more", {DType::F32, sizes})}, 2);
    }
    const Tensor filters = trained_weights(random, filter_sizes);
    const bool comes_later = seed % 4 >= 2;
    const bool varies = seed % 8 >= 6;
    const Value weights = comes_later
                              ? graph.add_input("w", {DType::F32, to_shape(filter_sizes)}, !varies)
                              : constant(graph, filters);
    const Value y = convolution(image, weights, window, 1) / 4;
    graph.add_output("y", y);
    if (seed % 5 < 2) graph.add_output("gradient", weight_gradient(image, y, window, 1) / 512);

    const auto rewritten = with_tiles_of(seed % 2 == 0 ? 2 : 4, graph);
    ASSERT_THAT(print(*rewritten), testing::HasSubstr("together"));
    ASSERT_THAT(print(*rewritten), testing::Not(testing::HasSubstr("weight_gradient")));
    std::vector<Tensor> inputs = random_inputs(graph, seed);
    if (comes_later) inputs.back() = filters;
    ASSERT_TRUE(behave_alike([&] { return interpret(*rewritten, inputs); },
                             [&] { return interpret(graph, inputs); }, 1e-5))
        << "seed " << seed;
  }
}

TEST(Winograd, LeavesOtherConvolutions) {
  Graph graph;
  const Value image = graph.add_input("x", {DType::F32, {1, 4, 9, 9}});
  std::mt19937 random;
  const auto weights = [&](int64_t channels) {
    return constant(graph, trained_weights(random, {4, channels, 3, 3}));
  };
  graph.add_output("patches", convolution(image, weights(4), Window(2, {3, 3}), 1));
  graph.add_output("grouped", convolution(image, weights(2), Window(2, {3}), 2));
  graph.add_output("decoded", convolution(image, weights(4) * 2, Window(2, {3}), 1));
  graph.add_output("gradient", weight_gradient(image, image, Window(2, {3, 1, 1, 1, 1}), 2));
  EXPECT_THAT(print(*with_tiles_of(4, graph)), testing::Not(testing::HasSubstr("together")));
}

TEST(Winograd, LeavesFiltersThatAreMadeToBeExact) {
  const auto is_exact = [](const std::function<float(int output, int channel, int tap, float)>& f) {
    std::mt19937 random;
    const Tensor weights = trained_weights(random, {8, 8, 3, 3});
    for (int i = 0; float& x : weights.elements<float>()) {
      x = f(i / 72, i / 9 % 8, i % 9, x);
      ++i;
    }
    Graph graph;
    const FilterRisk later = risk_of(graph.add_input("w", constant(graph, weights).type(), true));
    graph.add_output("", later.expects_exact_results);
    graph.add_output("", later.channel_scales);
    const Tensors found = interpret(graph, std::vector{weights});
    const bool is_exact = expects_exact_results(weights);
    EXPECT_EQ(elements_of(found[0])[0] != 0, is_exact);
    const std::vector<double> scales = elements_of(channel_scales(weights));
    for (size_t i = 0; !is_exact && i < scales.size(); ++i)
      EXPECT_NEAR(elements_of(found[1])[i] / scales[i], 1, 1e-6);
    return is_exact;
  };
  EXPECT_TRUE(is_exact([](int, int, int, float) { return 1.0F / 9; })) << "a box";
  EXPECT_TRUE(is_exact([](int, int, int, float x) { return std::round(x * 40) / 16; })) << "counts";
  EXPECT_TRUE(is_exact([](int, int, int tap, float x) { return tap < 5 ? x : 0; })) << "causal";
  EXPECT_TRUE(is_exact([](int o, int c, int, float x) { return o == 2 && c == 5 ? 0 : x; }))
      << "one channel is ignored";
  EXPECT_TRUE(is_exact([](int o, int c, int, float x) { return o == c ? x : 0; })) << "diagonal";
  EXPECT_TRUE(is_exact([](int o, int, int, float x) { return o == 3 ? NAN : x; })) << "not finite";
  EXPECT_FALSE(is_exact([](int, int, int, float x) { return x; })) << "trained";
  EXPECT_FALSE(is_exact([](int o, int, int, float x) { return o == 3 ? 0 : x; }))
      << "a dead filter";
  EXPECT_FALSE(is_exact([](int, int, int, float x) { return Scalar(DType::BF16, x).to_double(); }))
      << "trained in 16 bits";
}

/// Of an image of ones with one other value in it.
std::vector<double> risk_around(float value, int channel) {
  Graph graph;
  Tensor weights(DType::F32, {1, 2, 3, 3});
  // The second channel is in units that are 1000 times smaller.
  for (int i = 0; float& x : weights.elements<float>()) x = i++ < 9 ? 1 : 1e-3;
  Tensor pixels(DType::F32, {1, 6, 7, 2});
  for (int i = 0; float& x : pixels.elements<float>()) x = i++ % 2 == 0 ? 1 : 1e3;
  pixels.elements<float>()[(1 * 7 + 4) * 2 + channel] = value;
  const FilterRisk filters{constant(graph, channel_scales(weights))};
  graph.add_output("", tiles_at_risk(constant(graph, pixels), filters,
                                     {Window(2, {3, 1, 1, 1, 1}), {1, 1, 6, 7}, 4}));
  return elements_of(interpret(graph, {})[0]);
}

TEST(Winograd, OnlyTheTilesAroundAnOutlierAreAtRisk) {
  const std::vector<double> none{0, 0, 0, 0};
  const std::vector<double> upper{1, 1, 0, 0};
  EXPECT_EQ(risk_around(-60, 0), none);
  EXPECT_EQ(risk_around(0, 0), none);
  EXPECT_EQ(risk_around(60e3, 1), none);
  EXPECT_EQ(risk_around(-70, 0), upper);
  EXPECT_EQ(risk_around(70e3, 1), upper);
  EXPECT_EQ(risk_around(NAN, 1), upper);
}

TEST(Winograd, IsChosenWhereProductsCostMoreThanTransformsAndWeights) {
  const Window square(2, {3});
  EXPECT_EQ(choose_winograd_tile(8, square, {1, 64, 56, 56}, 64), 4);
  EXPECT_EQ(choose_winograd_tile(8, square, {1, 64, 224, 224}, 3), 1);
  EXPECT_EQ(choose_winograd_tile(8, square, {1, 512, 2, 2}, 512), 1);
  EXPECT_EQ(choose_winograd_tile(8, {{7, 1, 3}}, {1, 128, 900}, 128), 4);
  EXPECT_EQ(choose_winograd_tile(8, Window(2, {3, 1, 36}), {1, 256, 20, 20}, 256), 1);
  EXPECT_EQ(choose_winograd_tile(16, square, {1, 512, 7, 7}, 512, true), 1);
  EXPECT_EQ(choose_winograd_tile(16, square, {64, 512, 7, 7}, 512, true), 4);
}

}  // namespace
}  // namespace ingot::test
