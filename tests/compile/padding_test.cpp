// Skipping the tokens that no output depends on must leave every output the model's own.
#include <cmath>
#include <limits>

#include "compile/schedule_test.hpp"
#include "ops/composites.hpp"
#include "rewrite/passes.hpp"

namespace ingot::test {
namespace {

using enum DType;

constexpr int64_t kWidth = 16;
constexpr int64_t kLength = 9;
constexpr double kLowest = std::numeric_limits<float>::lowest();

/// Right and left padding, holes, none, nothing but padding, and numbers other than 0 and 1.
const std::vector<double> kMasks{1, 1,   1, 0, 0,     0, 0, 0, 0,  //
                                 0, 0,   0, 0, 0,     1, 1, 1, 1,  //
                                 1, 0,   1, 0, 0,     1, 0, 1, 0,  //
                                 1, 1,   1, 1, 1,     1, 1, 1, 1,  //
                                 0, 0,   0, 0, 0,     0, 0, 0, 0,  //
                                 1, 0.5, 1, 0, 0.999, 0, 1, 0, 0};
constexpr int64_t kSequences = 6;

struct Encoder {
  double hidden_score = kLowest;
  bool is_causal = false;
  /// Its dense layers take all tokens as one axis, with the positions outermost.
  bool is_flat = false;
};

class Padding : public ScheduleTest {
 protected:
  void declare(const Sym& sequences, const Sym& length) {
    features = graph.add_input("features", {F32, {sequences, length, kWidth}});
    mask = graph.add_input("mask", {F32, {sequences, length}});
  }

  Value dense(Value x, const Encoder& how) {
    const Value weights = constant(graph, trained_weights(random, {kWidth, kWidth}));
    if (!how.is_flat) return matmul(x, weights);
    const Value turned = transpose(x, {1, 0, 2});
    const Value y = tanh(matmul(reshape(turned, {x.dim(0) * x.dim(1), kWidth}), weights));
    return transpose(reshape(y, turned.shape()), {1, 0, 2});
  }

  Value encode(const Encoder& how = {}) {
    const Value keys = unsqueeze(mask, {1, 2});
    Value bias = std::isinf(how.hidden_score)
                     ? where(equal(keys, 0), operand_like(keys, how.hidden_score), 0)
                     : (1 - keys) * how.hidden_score;
    if (how.is_causal) {
      const Value ahead =
          iota(graph, {mask.dim(1), mask.dim(1)}, [](const Index& i) { return i[1] - i[0]; });
      bias = where(greater(ahead, 0), how.hidden_score, bias);
    }
    Value x = features;
    for (int layer = 0; layer < 2; ++layer) {
      const auto heads = [&] {
        return transpose(reshape(dense(x, how), {x.dim(0), x.dim(1), 2, kWidth / 2}), {0, 2, 1, 3});
      };
      const Value queries = heads();
      const Value weights = softmax(matmul(queries, move_axis(heads(), -1, -2)) * 0.25 + bias, -1);
      x = layer_norm(
          x + dense(reshape(transpose(matmul(weights, heads()), {0, 2, 1, 3}), x.shape()), how),
          {-1}, 1e-5);
    }
    return x;
  }

  Value pooled(Value x) const { return sum(x * unsqueeze(mask, {2}), {1}); }

  std::vector<Tensor> inputs() {
    return {trained_weights(random, {kSequences, kLength, kWidth}),
            tensor_of(F32, {kSequences, kLength}, kMasks)};
  }

  /// How many products work on packed tokens, whose count is a new dimension.
  int packed_products(const std::string& unpadded = "") const {
    auto rewritten = inline_composites(*recognize_attention(graph));
    if (!unpadded.empty()) rewritten = unpad(*rewritten, unpadded);
    rewritten = skip_padding(*rewritten);
    const std::vector<int> uses = count_uses(*rewritten);
    return std::ranges::count_if(rewritten->nodes(), [&](const Node& x) {
      return uses[x.id] > 0 && x.as<prim::Contract>() &&
             x.types[0].str().find('?') != std::string::npos;
    });
  }

  Value features;
  Value mask;
};

TEST_P(Padding, PoolingAndClassifiersNeedOnlyTheRealTokens) {
  declare(n, Sym::dim("length"));
  graph.require_le(1, mask.dim(1), "");
  const Value x = encode();
  graph.add_output("mean", pooled(x));
  graph.add_output("first", slice(x, 1, 0, 1));
  graph.add_output("last", slice(x, 1, x.dim(1) - 1, 1));
  graph.add_output("largest",
                   reduce(where(equal(unsqueeze(mask, {2}), 0), -9, x), ScalarOp::Max, {1}));
  EXPECT_EQ(packed_products(), 8);
  Compiled compiled(graph, target);
  EXPECT_TRUE(compiled.matches_interpreter(inputs(), 1e-4));
  EXPECT_TRUE(compiled.matches_interpreter({Tensor(F32, {0, 3, kWidth}), Tensor(F32, {0, 3})}, 0));
}

TEST_P(Padding, TheInputsMayChooseWhichTokenIsRead) {
  declare(n, kLength);
  // With holes or left padding, this is a hidden token.
  const Value last = maximum(cast(sum(mask, {1}, true), I64) - 1, 0);
  const Value x = encode({.is_causal = true});
  graph.add_output("rows", gather(x, {n, kWidth}, [&](const Index& i) {
                     return std::vector<GatherIndex>{i[0], last, i[1]};
                   }));
  const Value flat = last / 2 + iota(graph, {n, 1}, 0) * kLength;
  graph.add_output("flat",
                   gather(reshape(x, {n * kLength, kWidth}), {n, kWidth},
                          [&](const Index& i) { return std::vector<GatherIndex>{flat, i[1]}; }));
  EXPECT_EQ(packed_products(), 8);
  EXPECT_TRUE(Compiled(graph, target).matches_interpreter(inputs(), 1e-4));
}

TEST_P(Padding, ANoteTellsOfAMaskThatHidesNothing) {
  declare(n, kLength);
  const Value types = graph.add_input("types", {F32, {n, kLength}});
  features = features + unsqueeze(types, {2});
  graph.add_output("states", encode());
  std::string notes;
  for (const char* name : {"mask", "types"})
    compile(graph, target, {.on_note = [&](const auto& x) { notes += x; }, .unpad = name});
  EXPECT_THAT(notes, ::testing::StartsWith("unpadding by 'types'"));
}

TEST_P(Padding, OtherLayoutsAndMasks) {
  declare(kSequences, kLength);
  for (const Encoder& how :
       {Encoder{.is_flat = true}, Encoder{.is_causal = true}, Encoder{.hidden_score = -HUGE_VAL},
        Encoder{.hidden_score = -HUGE_VAL, .is_causal = true}, Encoder{.hidden_score = -3}})
    graph.add_output(std::to_string(graph.outputs().size()), pooled(encode(how)));
  EXPECT_EQ(packed_products(), 40);
  EXPECT_TRUE(Compiled(graph, target).matches_interpreter(inputs(), 1e-4));
}

TEST_P(Padding, ANanInThePaddingSpoilsItsOwnSequenceAsInTheModel) {
  declare(kSequences, kLength);
  graph.add_output("mean", pooled(encode()));
  const std::vector<Tensor> given = inputs();
  given[0].elements<float>()[7 * kWidth] = NAN;
  const std::vector<Tensor> outputs = Compiled(graph, target).call(given);
  EXPECT_TRUE(agree(outputs, interpret(graph, given), 1e-4));
  EXPECT_TRUE(std::isnan(outputs[0].elements<float>()[0]));
  EXPECT_FALSE(std::isnan(outputs[0].elements<float>()[kWidth]));
}

TEST_P(Padding, AnOutputWithPositionsNeedsAllUnlessItIsUnpadded) {
  // The pooled output is as wide as the sequences are long, and has no positions.
  declare(kSequences, kLength);
  const Value x = encode({.hidden_score = -10000});
  graph.add_output("states", x);
  graph.add_output("scores", sum(x, {2}));
  graph.add_output("first", slice(squeeze(slice(x, 1, 0, 1), {1}), 1, 0, kLength));
  EXPECT_LT(packed_products(), 8);
  EXPECT_EQ(packed_products("mask"), 8);

  const std::vector<Tensor> given = inputs();
  const std::vector<Tensor> expected = interpret(graph, given);
  EXPECT_TRUE(agree(Compiled(graph, target).call(given), expected, 1e-2));
  for (size_t token = 0; token < kMasks.size(); ++token) {
    if (kMasks[token] != 0) continue;
    std::ranges::fill(expected[0].elements<float>().subspan(token * kWidth, kWidth), 0);
    expected[1].elements<float>()[token] = 0;
  }
  // Beside -10,000, the scores of the sequence that is all padding keep only three digits.
  EXPECT_TRUE(agree(Compiled(graph, target, {.unpad = "mask"}).call(given), expected, 1e-2));
}

TEST_P(Padding, TheMaskMustBeAnInputOfTwoAxes) {
  declare(n, kLength);
  graph.add_output("states", encode());
  EXPECT_THAT([&] { unpad(graph, "Mask"); }, is_refused("the inputs are 'features', 'mask'"));
  EXPECT_THAT([&] { unpad(graph, "features"); }, is_refused("[sequences, positions]"));
}

INSTANTIATE_TEST_SUITE_P(EachTarget, Padding, ::testing::ValuesIn(kTargets), target_name);

}  // namespace
}  // namespace ingot::test
