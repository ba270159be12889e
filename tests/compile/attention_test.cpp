#include "ops/attention/attention.hpp"

#include <cmath>

#include "compile/schedule_test.hpp"
#include "ops/attention/softmax_product.hpp"
#include "ops/composites.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using enum DType;

class Attention : public ScheduleTest {
 protected:
  static Value scores_of(Value queries, Value keys) {
    return matmul(queries, move_axis(keys, -1, -2)) / 64;
  }
  static Value zero_for_nan(Value x) { return where(is_nan(x), 0, x); }

  static constexpr double kTolerance = 2e-5;
};

TEST_P(Attention, AnyCountOfQueriesAndKeys) {
  const Value queries = input({2, n, 20});
  const Value result =
      matmul(softmax(scores_of(queries, input({2, n, 20})), -1), input({2, n, 37}));
  EXPECT_EQ(check({result}, {0, 1, 2, 4, 5, 9, 16, 17, 33, 256, 301}, kTolerance), "attention\n");
}

TEST_P(Attention, SeveralBlocksOfKeysThatAreAlreadyTransposed) {
  const Value scores = matmul(input({3, 48}), input({48, n})) / 8;
  // A GPU shares the keys of so few queries among blocks, and then joins their results.
  EXPECT_EQ(
      check({tanh(matmul(softmax(scores, -1), input({n, 16})))}, {0, 1, 257, 1030}, kTolerance),
      target.core.is_gpu() ? "attention\nmap\n" : "attention\n");
}

TEST_P(Attention, RowsAndBlocksThatAreMaskedOrNotFinite) {
  const Value scores = scores_of(input({8, 16}), input({600, 16}));
  const Value row = iota(graph, scores.shape(), 0);
  const Value key = iota(graph, scores.shape(), 1);
  const auto at = [&](int which, Value keys) { return equal(row, which) & keys; };
  Value masked = where(at(0, less(key, 600)) | at(1, less(key, 520)) | at(2, greater(key, 3)),
                       -HUGE_VAL, scores);
  masked = where(at(3, equal(key, 300)), NAN, masked);
  masked = where(at(4, equal(key, 5)), HUGE_VAL, masked);
  masked = where(equal(row, 5), std::numeric_limits<float>::lowest(), masked);
  const Value values =
      where(equal(iota(graph, {600, 4}, 1), 3) & equal(iota(graph, {600, 4}, 0), 9), NAN,
            input({600, 4}));
  const Value weights = softmax(masked, -1);
  EXPECT_THAT(check({matmul(weights, values), matmul(zero_for_nan(weights), values),
                     matmul(safe_softmax(masked, -1), values)},
                    {0}, kTolerance),
              Not(HasSubstr("matmul")));
}

TEST_P(Attention, TheCompositeWithSharedHeadsACapAndAMask) {
  const Value visible = less_equal(iota(graph, {n, n}, 1), iota(graph, {n, n}, 0));
  const Value keys = input({2, 2, n, 8});
  const Value result = attention(input({2, 6, n, 8}), keys, keys * 2,
                                 {.cap = 4, .bias = input({6, 1, n}), .visible = visible});
  EXPECT_THAT(check({result}, {1, 7, 35}, kTolerance), Not(HasSubstr("matmul")));
}

/// The count of softmax_products that get a range of keys.
int count_with_ranges(const Graph& graph) {
  const auto bounded = bound_keys(*recognize_attention(graph));
  return std::ranges::count_if(bounded->nodes(), [](const Node& node) {
    return node.as<composites::SoftmaxProduct>() && node.operands.size() > kFirstKey;
  });
}

TEST_P(Attention, KeysThatAMaskHidesAreSkipped) {
  const Value query = iota(graph, {n, 1}, 0);
  const Value key = iota(graph, {n}, 0);
  const Value x = input({1, 2, n, 12});
  const Value transposed = input({1, 2, 12, n});
  const float least = std::numeric_limits<float>::lowest();
  // The first queries of this one see no key, and so weigh all alike.
  const Value padding = where(less_equal(key, query) & greater(key, 6), 0, operand_like(x, least));
  check({attention(x, x / 8, x, {.end_key = query + 1}),
         attention(x, x, x * 2, {.cap = 3, .first_key = query - 40, .end_key = query + 21}),
         matmul(softmax(matmul(x, transposed) / 64 + padding, -1), move_axis(transposed, 2, 3))},
        {1, 9, 70, 601}, kTolerance);
  EXPECT_EQ(count_with_ranges(graph), 3);
}

TEST_P(Attention, TheScheduleTakesOnlyTheKeysInTheRange) {
  // All keys weigh alike, so the result is the mean of the positions of those that are taken.
  const Value key = iota(graph, {256}, 0);
  const Value scores =
      where(less(key, 250), scores_of(input({2, 70, 8}), input({2, 256, 8})), -HUGE_VAL);
  const Value values = broadcast_to(cast(unsqueeze(key, {1}), F32), {2, 256, 4});
  graph.add_output("", matmul(softmax(scores, -1), values));

  // A range that is too narrow shows in the result.
  const Pipeline pipeline = standard_pipeline(target);
  const Pass& pass = *std::ranges::find(pipeline.passes, "bound-keys", &Pass::name);
  EXPECT_FALSE(contains(pass.not_for, target.core.processor));
  const auto narrowed = rebuild(
      *pass.run(*recognize_attention(graph)),
      [](Graph& own, const Node& node, const Values& in) -> std::optional<Values> {
        if (!node.as<composites::SoftmaxProduct>()) return std::nullopt;
        const auto each = [&](int at) { return full(own, in.at(kEndKey).shape(), {I32, at}); };
        return Values{softmax_product(in[kScores], in[kWeighedValues], ZeroWeights::Never,
                                      {each(32), each(64)})};
      });
  const std::vector<Tensor> inputs = random_inputs(graph, 1, {});
  std::ranges::fill(inputs[0].elements<float>(), 0);
  const Tensor means = Compiled(*narrowed, target).call(inputs)[0];
  EXPECT_THAT(means.elements<float>(), ::testing::Each(47.5F));
}

TEST_P(Attention, AHiddenKeyThatIsNotFiniteCountsAsInTheModel) {
  const Value head = iota(graph, {4, 1, 1}, 0);
  const Value position = iota(graph, {300, 1}, 0);
  const auto spoilt = [&](int which, int at, double value) {
    return where(equal(head, which) & equal(position, at), value, input({4, 300, 8}));
  };
  const Value causal =
      where(less_equal(iota(graph, {300}, 0), position), 0, operand_like(weights({}), -HUGE_VAL));
  const Value scores = scores_of(spoilt(0, 2, -3e38), spoilt(1, 290, NAN)) + causal;
  check({matmul(softmax(scores, -1), spoilt(2, 299, HUGE_VAL))}, {0}, kTolerance);
  EXPECT_EQ(count_with_ranges(graph), 1);
}

TEST_P(Attention, ProjectionsOfOneSourceAreOneMatmul) {
  const Value x = input({n, 24});
  const auto heads = [&] {
    return move_axis(reshape((matmul(x, weights({24, 36})) + weights({36})) / 16, {n, 3, 12}), 0,
                     1);
  };
  const Value queries = heads();
  const Value weighed = zero_for_nan(softmax(scores_of(queries, heads()), -1));
  EXPECT_THAT(check({matmul(weighed, heads())}, {1, 19}, kTolerance),
              testing::MatchesRegex("matmul [0-9x]*\nattention\n"));
}

TEST_P(Attention, ScoresThatTwoProductsUseComeFromMemory) {
  const Value weighed = softmax(scores_of(input({n, 8}), input({n, 8})), -1);
  check({matmul(weighed, input({n, 5})), matmul(weighed, input({n, 3})), weighed}, {3, 40},
        kTolerance);
}

TEST_P(Attention, OnlyTheTokenThatIsUsedIsComputed) {
  const Value x = input({2, 11, 16});
  const Value mixed = matmul(softmax(scores_of(matmul(x, weights({16, 16})) / 8, x), -1), x);
  const Value y = matmul(layer_norm(mixed + x, {2}, 1e-5), weights({16, 4}));
  check({slice(y, 1, 10, 1)}, {0}, 1e-4);
}

INSTANTIATE_TEST_SUITE_P(EachTarget, Attention, ::testing::ValuesIn(kTargetsAndGpus), target_name);

}  // namespace
}  // namespace ingot::test
