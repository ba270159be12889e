#include "rewrite/passes.hpp"

#include <gmock/gmock.h>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/control.hpp"
#include "graph/printer.hpp"
#include "graph/static_values.hpp"
#include "ops/attention/paged_attention.hpp"
#include "ops/composites.hpp"
#include "ops/transposed_convolution.hpp"
#include "rewrite/gpu/passes.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using enum DType;

std::unique_ptr<Graph> pack_by_eights(const Graph& graph) {
  return pack_operands(graph, [](const Node&, const Sym&, const Sym&) { return Panel{8}; });
}

std::unique_ptr<Graph> split_short_sums(const Graph& graph) { return split_sums(graph, 6); }

std::unique_ptr<Graph> widen_short_scatters(const Graph& graph) {
  return widen_scatter_sums(graph, 2);
}

std::unique_ptr<Graph> split_for_gpu(const Graph& graph) {
  return split_keys(*split_sorts(*sort_updates(*split_scans(graph, 8), 8), 8), 8);
}

TEST(Rewrites, EachKeepsTheOutputsOfRandomGraphs) {
  for (unsigned seed = 0; seed < seed_count(150); ++seed) {
    std::unique_ptr<Graph> graph = random_graph(seed);
    const std::vector<Tensor> inputs = random_inputs(*graph, seed);
    for (const auto pass :
         {orient_products, inline_composites, widen_short_scatters, narrow_to_uses,
          split_short_sums, split_for_gpu, pack_by_eights, hoist_copies, fold_constants}) {
      std::unique_ptr<Graph> rewritten = pass(*graph);
      ASSERT_TRUE(behave_alike([&] { return interpret(*rewritten, inputs); },
                               [&] { return interpret(*graph, inputs); }, 0))
          << "seed " << seed << "\n"
          << print(*graph);
      graph = std::move(rewritten);
    }
  }
}

TEST(Rewrites, TheInterpreterKnowsWhatIsCutUpForAGpu) {
  Graph graph;
  const auto input = [&](const Shape& shape) {
    return graph.add_input(std::to_string(graph.inputs().size()), {F32, shape});
  };
  const auto numbers = [&](const std::vector<double>& all) {
    return constant(graph, tensor_of(I32, {std::ssize(all)}, all));
  };
  graph.add_output("order", argsort(input({2, 4200}), 1, 300, true));
  graph.add_output(
      "attended", paged_attention({0.05F, 600},
                                  {input({2, 1, 2, 16}), input({20, 1, 16, kPageTokens}),
                                   input({20, 1, kPageTokens, 16}), cast(iota(graph, {20}, 0), I32),
                                   numbers({0, 0}), numbers({7, 630})}));
  const auto split = split_for_gpu(graph);
  EXPECT_THAT(print(*split), ::testing::AllOf(HasSubstr("merge_runs"), HasSubstr("parts 3")));
  const std::vector<Tensor> inputs = random_inputs(graph, 0);
  EXPECT_TRUE(agree(interpret(*split, inputs), interpret(graph, inputs), 1e-5));
}

TEST(Rewrites, OnlyThePositionThatIsUsedIsComputed) {
  const Sym n = Sym::dim("n");
  for (const bool is_known_to_exist : {false, true}) {
    Graph graph;
    const Value x = graph.add_input("x", {F32, {2, n, 6}});
    const Value y = matmul(x - mean(x, {2}, true), graph.add_input("w", {F32, {6, 5}}));
    if (is_known_to_exist) graph.require_le(1, n, "");
    graph.add_output("last", slice(y, 1, n - 1, is_known_to_exist ? 1 : min(n, 1)));
    const auto narrowed = narrow_to_uses(graph);
    EXPECT_THAT(print(*narrowed),
                HasSubstr(is_known_to_exist ? "f32[2,1,5] = contract" : "f32[2,n,5] = contract"));
    const std::vector<Tensor> inputs = random_inputs(graph, 0, {{"n", 4}});
    EXPECT_TRUE(agree(interpret(*narrowed, inputs), interpret(graph, inputs)));
  }
}

void expect_same_outputs(const Graph& rewritten, const Graph& graph) {
  const std::vector<Tensor> inputs = random_inputs(graph, 0, {{"n", 4}});
  EXPECT_TRUE(agree(interpret(rewritten, inputs), interpret(graph, inputs)));
}

/// The first key of each query and then each one's end, under a mask that is applied so.
std::vector<double> key_ranges(const std::function<Value(Value scores, Value is_visible)>& mask) {
  Graph graph;
  const Value x = graph.add_input("x", {F32, {2, 4, 3}});
  const Value is_visible =
      constant(graph, tensor_of(Bool, {4, 4}, {1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 1, 1, 0}));
  const Value scores = mask(matmul(x, move_axis(x, 1, 2)) * 0.5, is_visible);
  graph.add_output("y", matmul(softmax(scores, -1), x));
  const auto bounded = bound_keys(*recognize_attention(graph));
  expect_same_outputs(*bounded, graph);
  std::vector<double> found;
  for (const Value& bound : part(bounded->outputs()[0].value.node().operands, 2))
    found = joined(found, elements_of(*bounded->statics().tensor(slice(bound, 0, 0, 1))));
  return found;
}

TEST(Rewrites, EachQueryGetsTheKeysThatItsMaskLeaves) {
  const std::vector<double> exact{0, 1, 0, 1, 1, 4, 4, 3};
  const auto bias = [](Value like, Value is_visible, double hidden) {
    return where(is_visible, 0, operand_like(like, hidden));
  };
  EXPECT_EQ(key_ranges([](Value x, Value seen) { return where(seen, x, -HUGE_VAL); }), exact);
  EXPECT_EQ(key_ranges([&](Value x, Value seen) { return x + bias(x, seen, -3.4e38); }), exact);
  // A large enough product would outweigh this bias.
  EXPECT_EQ(key_ranges([&](Value x, Value seen) { return x + bias(x, seen, -1e4); }),
            (std::vector<double>{0, 0, 0, 0, 4, 4, 4, 4}));
  EXPECT_THAT(key_ranges([](Value x, Value seen) { return where(seen, sin(x), -HUGE_VAL); }),
              testing::IsEmpty());
}

TEST(Rewrites, AProductThatIsUsedTransposedIsComputedSo) {
  Graph graph;
  const Value y =
      matmul(graph.add_input("a", {F32, {2, 3, 4}}), graph.add_input("b", {F32, {2, 4, 5}}));
  graph.add_output("y", exp(transpose(y, {2, 0, 1})));
  const auto oriented = orient_products(graph);
  EXPECT_THAT(print(*oriented), HasSubstr("f32[2,5,3] = contract"));
  expect_same_outputs(*oriented, graph);
}

TEST(Rewrites, AttentionIsFoundWithItsSoftmaxWrittenOut) {
  for (const int axis : {0, 1}) {
    Graph graph;
    const Value x = graph.add_input("x", {F32, {6, 6}});
    const Value scores = matmul(x, graph.add_input("keys", {F32, {6, 6}}));
    const Value powers = exp(scores - reduce(scores, ScalarOp::Max, {1}, true));
    graph.add_output("y", matmul(powers / sum(powers, {axis}, true), x));
    const auto found = recognize_attention(graph);
    EXPECT_EQ(print(*found).find("softmax_product") != std::string::npos, axis == 1);
    expect_same_outputs(*found, graph);
  }
}

TEST(Rewrites, OnlyWhatALoopLeavesAloneIsPackedBeforeIt) {
  Graph graph;
  const Value weights = graph.add_input("w", {F32, {9, 9}});
  const Value start = graph.add_input("x", {F32, {9, 9}});
  const auto inner = [&](Value outer) {
    return [outer](Body& body, const Sym&, const Values& now) {
      return Values{tanh(matmul(matmul(now[0], body.capture(outer) * 2), now[0]))};
    };
  };
  const auto outer = [&](Body& body, const Sym&, const Values& now) {
    return repeat(body.graph(), 2, now, inner(body.capture(weights)));
  };
  graph.add_output("y", repeat(graph, 2, {start}, outer)[0]);
  const auto hoisted = hoist_copies(*pack_by_eights(graph));
  EXPECT_EQ(std::ranges::count_if(
                hoisted->nodes(),
                [](const Node& x) { return x.as<prim::View>() && x.as<prim::View>()->stored; }),
            1);
  expect_same_outputs(*hoisted, graph);
}

TEST(Rewrites, LongSumsAreCutIntoParts) {
  Graph graph;
  const Value x = graph.add_input("x", {F32, {Sym::dim("n"), 3, 10, 7}});
  const Value y = graph.add_input("y", {F32, {Sym::dim("n"), 10, 7, 5}});
  graph.add_output("of channels", sum(x, {0, 2, 3}));
  graph.add_output("first",
                   arg_extreme(reshape(y, {y.dim(0) * 14, 5, 5}), ScalarOp::Max, 0, false));
  graph.add_output("product", contract(move_axis(x, 1, 0), y, 0, 3));
  const auto split = split_sums(graph, 42);
  EXPECT_THAT(print(*split), HasSubstr("f32[3,n,5] = reduce"));
  EXPECT_THAT(print(*split), HasSubstr("f32[n,2,3,5] = contract"));
  for (const int64_t n : {1, 3}) {
    const std::vector<Tensor> inputs = random_inputs(graph, 0, {{"n", n}});
    EXPECT_TRUE(agree(interpret(*split, inputs), interpret(graph, inputs)));
  }
}

TEST(Rewrites, ATransposedConvolutionMultipliesNoInsertedZeros) {
  for (int i = 0; i < 5 * 4 * 3 * 2; ++i) {
    const WindowAxis axis{1 + i % 5, 1 + i / 5 % 4, 1, i / 20 % 3};
    Graph graph;
    const Value x = graph.add_input("x", {F32, {1, 2, i < 60 ? 6 : Sym::dim("n")}});
    const Value w = graph.add_input("w", {F32, {2, 3, axis.size}});
    const Sym whole = x.dim(2) * axis.stride + axis.size;
    const Sym size = max(whole - axis.pad_before - 1, 0);
    const Value y = transposed_convolution(x, w, {axis}, 1, {size});
    Sym taps;
    for (const Node& node : graph.nodes()) {
      if (node.as<composites::Convolution>()) taps += product(node.operands[1].shape());
    }
    EXPECT_EQ(taps, product(w.shape()));

    const auto target = [&](const Index& at) {
      return std::vector<GatherIndex>{at[0], at[2], at[1] * axis.stride + at[3]};
    };
    const Value added = scatter(full(graph, {1, 3, whole}, {F32, 0}),
                                contract(move_axis(x, 1, -1), w, 0, 1), target, ScalarOp::Add);
    graph.add_output("found", y);
    graph.add_output("expected", slice(added, 2, axis.pad_before, size));
    const std::vector<Tensor> results = interpret(graph, random_inputs(graph, i, {{"n", 4}}));
    EXPECT_TRUE(agree({results[0]}, {results[1]})) << axis.str();
  }
}

TEST(Rewrites, CompositesDisappear) {
  Graph graph;
  graph.add_output("y", softmax(graph.add_input("x", {F32, {2, 5}}), -1));
  EXPECT_THAT(print(graph), HasSubstr("call softmax"));
  EXPECT_THAT(print(*inline_composites(graph)), Not(HasSubstr("call")));
}

TEST(Rewrites, WeightsOnEitherSideArePackedAtCompileTime) {
  for (const bool on_left : {false, true}) {
    Graph graph;
    const Value x = graph.add_input("x", {F32, {20, 20}});
    const Value weights = constant(graph, Tensor(F32, {20, 20})) * 2;
    graph.add_output("y", on_left ? matmul(weights, x) : matmul(x, weights));
    const std::string text = print(*fold_constants(*pack_by_eights(graph)));
    EXPECT_THAT(text, HasSubstr("f32[3,20,8] = constant"));
    EXPECT_THAT(text, Not(HasSubstr("map")));
  }
}

TEST(Rewrites, AStackOfWeightsIsPackedBeforeOneIsChosen) {
  std::mt19937 random(1);
  Graph graph;
  const Value stack = constant(graph, random_tensor(random, F32, {12, 5, 12}));
  const auto layer = [&](Body& body, const Sym& iteration, const Values& now) {
    const Value own = squeeze(slice(body.capture(stack), 1, 4 - iteration, 1), {1});
    return Values{tanh(matmul(now[0], transpose(abs(own), {1, 0})))};
  };
  graph.add_output("y", repeat(graph, 5, {graph.add_input("x", {F32, {1, 12}})}, layer)[0]);
  const auto packed = fold_constants(*pack_by_eights(graph));
  EXPECT_THAT(print(*packed), HasSubstr("f32[5,2,12,8] = constant"));
  EXPECT_THAT(print(*packed), Not(HasSubstr("stored")));
  expect_same_outputs(*packed, graph);
}

TEST(Rewrites, FoldingBuildsNoHugeTensorFromASmallOne) {
  Graph graph;
  graph.add_output("y", exp(full(graph, {1 << 15, 1 << 15}, {F32, 1})));
  EXPECT_THAT(print(*fold_constants(graph)), HasSubstr("exp"));
}

TEST(Rewrites, FoldingKeepsPositionsNarrow) {
  Graph graph;
  const Value positions = cast(iota(graph, {100}, 0) % 7, DType::U8);
  graph.add_output("y", take(graph.add_input("x", {F32, {7}}), positions, 0));
  EXPECT_THAT(print(*fold_constants(graph)), HasSubstr("ui8[100] = constant"));
}

}  // namespace
}  // namespace ingot::test
