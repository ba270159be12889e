#include <gmock/gmock.h>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/printer.hpp"
#include "ops/quantized/quantization.hpp"
#include "rewrite/passes.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using enum DType;

class FixedPoint : public ::testing::Test {
 protected:
  double between(double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  }

  Tensor drawn(DType type, std::vector<int64_t> shape, double low, double high) {
    const Tensor tensor(type, std::move(shape));
    for (int64_t i = 0; i < tensor.size(); ++i) set_element(tensor, i, {type, between(low, high)});
    return tensor;
  }
  Value numbers(DType type, std::vector<int64_t> shape, double low, double high) {
    return constant(*graph, drawn(type, std::move(shape), low, high));
  }

  /// Its range is about so wide, and lies around 0.
  Quantization grid(double width) {
    const double middle = type == U8 ? 128 : 0;
    return {numbers(F32, {}, width / 300, width / 200),
            numbers(type, {}, middle - 40, middle + 40)};
  }

  Value convolved(Value x) {
    const Value scales = numbers(F32, {4}, 0.0005, 0.003);
    return convolution(x, dequantize(numbers(I8, {4, 4, 3, 3}, -128, 128), {scales}),
                       Window(2, {3, 1, 1, 1, 1}), 1);
  }

  /// The share of results that the pass moves by a step. The layer follows an exact product.
  double share_moved(const std::function<Value(Value)>& layer, double width) {
    graph = std::make_unique<Graph>();
    const Value input = graph->add_input("x", {type, {2, 4, 8, 8}});
    const Value same = integer_matmul(
        input, {}, cast(equal(iota(*graph, {8, 8}, 0), iota(*graph, {8, 8}, 1)), I8), {});
    graph->add_output("y",
                      quantize(layer(dequantize(cast(same, type), grid(8))), grid(width), type));
    const auto rewritten = round_in_integers(*use_fixed_point(*graph), false);
    const auto plain = fold_constants(*inline_composites(*rewritten));
    EXPECT_THAT(print(*plain), Not(HasSubstr("f32")));

    const std::vector inputs{
        drawn(type, {2, 4, 8, 8}, type == U8 ? 0 : -128, type == U8 ? 256 : 128)};
    const Tensor expected = interpret(*graph, inputs)[0];
    const Tensor actual = interpret(*plain, inputs)[0];
    double moved = 0;
    for (int64_t i = 0; i < expected.size(); ++i) {
      const int64_t steps = get_element(actual, i).to_int() - get_element(expected, i).to_int();
      EXPECT_LE(std::abs(steps), 1);
      moved += steps != 0;
    }
    return moved / expected.size();
  }

  std::mt19937 random{1};
  std::unique_ptr<Graph> graph;
  DType type = I8;
};

TEST_F(FixedPoint, NoFloatIsLeftBetweenLayers) {
  const auto relu6 = [](Value x) { return minimum(maximum(x, 0), 6); };
  const auto pooled = [](Value x, ScalarOp op, double fill) {
    return reduce(windows(x, Window(2, {3, 2, 1, 1, 1}), {F32, fill}), op, {4, 5});
  };
  const auto channels = [&](double low, double high) { return numbers(F32, {4, 1, 1}, low, high); };
  const std::map<std::string, std::function<Value(Value)>> layers{
      {"convolution", [&](Value x) { return relu6(convolved(x)); }},
      {"batch norm", [&](Value x) { return convolved(x) * channels(-2, 2) + channels(-1, 1); }},
      {"dead channel", [&](Value x) { return convolved(x) * pow(channels(0.01, 1), 9) + 0.3; }},
      {"residual", [&](Value x) { return relu6(convolved(x) + x); }},
      {"difference", [&](Value x) { return x - transpose(x, {0, 1, 3, 2}) / 3; }},
      {"square", [&](Value x) { return -(x * transpose(x, {0, 1, 3, 2})); }},
      {"matmul", [&](Value x) { return matmul(x, x) * 0.25; }},
      {"average", [&](Value x) { return pooled(x, ScalarOp::Add, 0) / 9; }},
      {"mean", [&](Value x) { return mean(x + channels(-1, 1), {2, 3}) * 5; }},
      {"mean of a table", [&](Value x) { return mean(x * tanh(x), {2, 3}); }},
      {"maximum", [&](Value x) { return pooled(relu6(convolved(x)), ScalarOp::Max, -INFINITY); }},
      {"concatenation", [&](Value x) { return concat({x, convolved(x), tanh(x)}, 1); }},
      {"padding", [&](Value x) { return pad(x + 1, {0, 0, 1, 2}, {0, 1, 0, 0}, {F32, 2.5}); }},
      {"hard swish", [&](Value x) { return x * relu6(x + 3) / 6; }},
      {"softmax", [&](Value x) { return softmax(x, 3) * 4; }},
  };
  for (const auto& [name, layer] : layers) {
    SCOPED_TRACE(name);
    double moved = 0;
    for (int turn = 0; turn < 6; ++turn) {
      type = turn % 2 ? U8 : I8;
      moved += share_moved(layer, 8) / 6;
    }
    EXPECT_LT(moved, 0.002);
  }
}

TEST_F(FixedPoint, ExactTiesGoToTheEvenStep) {
  for (const int zero_point : {0, 3}) {
    graph = std::make_unique<Graph>();
    const Value x = graph->add_input("x", {I8, {50, 4}});
    const Quantization q{x.literal({F32, 0.25}), x.literal({I8, zero_point})};
    const Value sums = integer_matmul(x, {}, numbers(I8, {4, 4}, -2, 2), {});
    graph->add_output("y", quantize(mean(dequantize(cast(sums, I8), q), {1}), q, I8));
    const std::vector inputs{drawn(I8, {50, 4}, -128, 128)};
    const auto rewritten = use_fixed_point(*graph);
    EXPECT_THAT(print(*rewritten), Not(HasSubstr("f32")));
    EXPECT_TRUE(agree(interpret(*rewritten, inputs), interpret(*graph, inputs)));
  }
}

TEST_F(FixedPoint, IntegersRoundAsFloat32DoesNextToEveryTie) {
  constexpr int kChannels = 24;
  constexpr int kRows = 3 * 540;
  for (int turn = 0; turn < 20; ++turn) {
    graph = std::make_unique<Graph>();
    // Some layers have multipliers of one size, some of all sizes, and some powers of two.
    const double least = between(-16, 2);
    const Tensor multipliers = drawn(F32, {kChannels}, least, turn % 2 ? least + 1 : 3.9);
    for (float& x : multipliers.elements<float>()) x = std::exp2(turn % 5 ? x : std::floor(x));
    const Tensor sums(I32, {kRows, kChannels});
    for (int i = 0; int32_t& sum : sums.elements<int32_t>()) {
      const int row = i / kChannels;
      const int step = row / 3 - 270;
      sum = std::lrint((step + 0.5) / multipliers.elements<float>()[i++ % kChannels]) + row % 3 - 1;
      if (row < 3) sum = row == 0 ? INT32_MIN : row == 1 ? INT32_MAX : random();
    }
    type = turn % 3 ? I8 : U8;
    graph->add_output("y", requantize(graph->add_input("sums", {I32, {kRows, kChannels}}),
                                      constant(*graph, multipliers), numbers(type, {}, -200, 300)));
    const auto rewritten = round_in_integers(*graph, turn % 4 < 2);
    EXPECT_THAT(print(*rewritten), Not(HasSubstr("f32")));
    EXPECT_TRUE(
        agree(interpret(*rewritten, std::vector{sums}), interpret(*graph, std::vector{sums})))
        << turn;
  }
}

TEST_F(FixedPoint, AnAdditionRoundsFloatsOfEverySize) {
  const Tensor floats = tensor_of(F32, {16},
                                  {0.25, 0.75, -0.25, -1.25, 63.75, -0.0, 5e6, -5e6, 1e7, -2e7,
                                   1e30, -1e30, INFINITY, -INFINITY, NAN, -NAN});
  for (const auto& [bytes, zero_point] : {std::pair(I8, -128), {I8, 5}, {U8, 0}, {U8, 201}}) {
    graph = std::make_unique<Graph>();
    const Value x = graph->add_input("x", {F32, {16}});
    graph->add_output("y",
                      quantize(x, {x.literal({F32, 0.5}), x.literal({bytes, zero_point})}, bytes));
    const auto rewritten = round_in_integers(*graph, true);
    EXPECT_THAT(print(*rewritten), Not(HasSubstr("quantize")));
    EXPECT_TRUE(
        agree(interpret(*rewritten, std::vector{floats}), interpret(*graph, std::vector{floats})));
  }
}

}  // namespace
}  // namespace ingot::test
