// A paired product adds activations to weights, and must still give each row its own precision.
#include <cmath>

#include "compile/schedule_test.hpp"
#include "ops/composites.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Paired : public ScheduleTest {
 protected:
  Paired() { target.core.has_separate_adders = true; }

  Value trained(std::vector<int64_t> shape) {
    return constant(graph, trained_weights(random, std::move(shape)));
  }
};

TEST_P(Paired, MatmulsAndConvolutionsOfAnyDepth) {
  const Value image = input({1, 100, 6, 5});
  const std::string plan = check(
      {matmul(input({n, 400}), trained({400, 333})),
       matmul(input({2, 40, 2000}), trained({2000, 97})) / 8,
       maximum(convolution(image, trained({96, 100, 3, 3}), Window(2, {3, 1, 1, 1, 1}), 1), 0)},
      {0, 1, 23}, 1e-4);
  EXPECT_THAT(plan, HasSubstr("paired"));
}

TEST_P(Paired, EachResultIsAsPreciseAsItsOwnRowAndColumnAllow) {
  constexpr int64_t kDepth = 200;
  constexpr int64_t kColumns = 100;
  const std::vector<float> magnitudes{1, 0, 1e-30F, 1e-12F, 1e12F, 1e30F};
  const auto unit_of_feature = [](int64_t k) { return k % 7 == 0 ? 1000.0F : 1.0F; };
  const Tensor weights = trained_weights(random, {kDepth, kColumns});
  for (int64_t i = 0; float& x : weights.elements<float>()) {
    x = i % kColumns == 5
            ? 0
            : std::abs(x) * std::pow(10.0F, i % kColumns % 9 - 6) / unit_of_feature(i / kColumns);
    ++i;
  }
  const Tensor rows = trained_weights(random, {66, kDepth});
  for (int64_t i = 0; float& x : rows.elements<float>()) {
    x = std::abs(x) * magnitudes[i / kDepth % magnitudes.size()] * unit_of_feature(i % kDepth);
    ++i;
  }
  graph.add_output("y", matmul(input({66, kDepth}), constant(graph, weights)));
  Compiled compiled(graph, target);
  ASSERT_THAT(compiled.schedules(), HasSubstr("paired"));

  // All terms are positive, so each result is the sum of their magnitudes.
  const std::vector<double> actual = elements_of(compiled.call({rows})[0]);
  for (size_t i = 0; const double expected : elements_of(interpret(graph, {{rows}})[0]))
    ASSERT_NEAR(actual[i++], expected, 2e-6 * expected);
}

TEST_P(Paired, AOneHotRowPicksItsWeightsExactly) {
  adjust_input = [](const Tensor& rows) {
    for (int64_t i = 0; float& x : rows.elements<float>()) x = i++ % 193 == 0 ? 1 : 0;
  };
  EXPECT_THAT(check({matmul(input({64, 192}), trained({192, 96}))}), HasSubstr("paired"));
}

TEST_P(Paired, InfinitiesAndNansStayInTheirRows) {
  adjust_input = [](const Tensor& rows) {
    const std::span<float> x = rows.elements<float>();
    x[3] = INFINITY;
    x[2 * 192 + 190] = NAN;
    std::ranges::fill(x.subspan(5 * 192, 192), -INFINITY);
  };
  const Tensor positive = trained_weights(random, {192, 96});
  for (float& x : positive.elements<float>()) x = std::abs(x);
  const Value x = input({64, 192});
  EXPECT_THAT(
      check({matmul(x, trained({192, 96})), matmul(x, constant(graph, positive))}, {0}, 1e-4),
      HasSubstr("paired"));
}

TEST_P(Paired, WeightsThatAreExactOrSparseAreLeftAlone) {
  const Tensor blocks = trained_weights(random, {200, 100});
  for (int64_t i = 0; float& x : blocks.elements<float>()) {
    if ((i / 100 < 100) != (i % 100 < 50)) x = 0;
    ++i;
  }
  const Value x = input({64, 200});
  EXPECT_THAT(
      check({matmul(x, weights({200, 100})), matmul(x, constant(graph, blocks))}, {0}, 1e-4),
      Not(HasSubstr("paired")));
}

TEST_P(Paired, Int16IsExactAtTheEndsOfItsRange) {
  const auto fill = [&](const Tensor& tensor) {
    for (int16_t& x : tensor.elements<int16_t>())
      x = random() % 3 ? random() % 32767 - 16383 : 16383;
  };
  adjust_input = fill;
  const Tensor codes(DType::I16, {391, 350});
  fill(codes);
  const prim::Contract product{
      .batch_rank = 0, .reduce_rank = 1, .widens = true, .has_headroom = true};
  const Value sums(&graph.add(product, {input({n, 391}, DType::I16), constant(graph, codes)}), 0);
  EXPECT_THAT(check({sums}, {1, 21}), HasSubstr("int16 paired"));
}

INSTANTIATE_TEST_SUITE_P(EachTarget, Paired, ::testing::ValuesIn(kTargets), target_name);

}  // namespace
}  // namespace ingot::test
