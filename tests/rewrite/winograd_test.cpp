#include <gmock/gmock.h>

#include "graph/composites.hpp"
#include "graph/ops.hpp"
#include "graph/printer.hpp"
#include "rewrite/passes.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

std::unique_ptr<Graph> with_tiles_of(int side, const Graph& graph) {
  return use_winograd(graph, [=](const Node&) { return side; });
}

TEST(Winograd, KeepsTheOutputsForAnySizeAndPadding) {
  for (unsigned seed = 0; seed < seed_count(24); ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
    const Sym height = seed % 3 == 0 ? Sym::dim("n") : 3 + below(8);
    Graph graph;
    const Value image = graph.add_input("x", {DType::F32, {1 + below(2), 3, height, 3 + below(8)}});
    const Value weights = constant(graph, random_tensor(random, DType::F32, {2, 3, 3, 3}));
    const Window window{{3, 1, 1, below(3), below(3)}, {3, 1, 1, below(3), below(3)}};
    graph.add_output("y", convolution(image, weights, window, 1) / 64);

    const auto rewritten = with_tiles_of(seed % 2 == 0 ? 2 : 4, graph);
    ASSERT_THAT(print(*rewritten), testing::HasSubstr("together"));
    const std::vector<Tensor> inputs = random_inputs(graph, seed);
    ASSERT_TRUE(behave_alike([&] { return interpret(*rewritten, inputs); },
                             [&] { return interpret(graph, inputs); }, 1e-5))
        << "seed " << seed;
  }
}

TEST(Winograd, LeavesOtherConvolutions) {
  Graph graph;
  const Value image = graph.add_input("x", {DType::F32, {1, 4, 9, 9}});
  const auto weights = [&](int64_t channels) {
    return constant(graph, Tensor(DType::F32, {4, channels, 3, 3}));
  };
  const Value given = graph.add_input("w", weights(4).type());
  graph.add_output("strided", convolution(image, weights(4), Window(2, {3, 2}), 1));
  graph.add_output("dilated", convolution(image, weights(4), Window(2, {3, 1, 2}), 1));
  graph.add_output("grouped", convolution(image, weights(2), Window(2, {3}), 2));
  graph.add_output("given", convolution(image, given, Window(2, {3}), 1));
  EXPECT_THAT(print(*with_tiles_of(4, graph)), testing::Not(testing::HasSubstr("together")));
}

TEST(Winograd, IsChosenWhereProductsCostMoreThanTransformsAndWeights) {
  EXPECT_EQ(choose_winograd_tile(8, {1, 64, 56, 56}, 64), 4);
  EXPECT_EQ(choose_winograd_tile(8, {1, 64, 224, 224}, 3), 1);
  EXPECT_EQ(choose_winograd_tile(8, {1, 512, 2, 2}, 512), 1);
}

}  // namespace
}  // namespace ingot::test
