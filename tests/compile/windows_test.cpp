// Windows that are wide, or reach far into the padding, and the layouts around them.
#include <cmath>

#include "compile/schedule_test.hpp"
#include "graph/printer.hpp"
#include "ops/composites.hpp"
#include "rewrite/passes.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using enum DType;

class Windows : public ScheduleTest {
 protected:
  std::string without_padded_taps() const {
    return print(*skip_padded_taps(graph, [](const Node&) { return 1; }));
  }
};

TEST_P(Windows, TapsInThePaddingAreSkipped) {
  const auto dilated = [&](const Shape& image, int64_t stride, int64_t dilation) {
    return convolution(input(image), weights({20, 64, 3, 3}),
                       Window(2, {3, stride, dilation, dilation, dilation}), 1);
  };
  check({dilated({2, 64, 9, 11}, 1, 6), dilated({1, 64, 9, 11}, 2, 10),
         dilated({1, 64, 5, 5}, 1, 12), dilated({1, 64, 4, n}, 1, 5)},
        {1, 4, 13});
  EXPECT_THAT(without_padded_taps(), Not(HasSubstr("convolution")));
}

TEST_P(Windows, AFilterLosesTheTapsThatNeverMeetTheImage) {
  check({convolution(input({1, 8, 2, 9}), weights({8, 1, 7, 3}), {{7, 1, 1, 3, 3}, {3, 1, 1, 1, 1}},
                     8)});
  EXPECT_THAT(without_padded_taps(), Not(HasSubstr("7 taps")));
}

TEST_P(Windows, AnInfiniteWeightStillMeetsThePadding) {
  const Tensor filter = tensor_of(F32, {1, 1, 3}, {INFINITY, 1, 1});
  check({convolution(input({1, 1, 4}), constant(graph, filter), {{3, 1, 9, 9, 9}}, 1)});
}

TEST_P(Windows, WidePoolsGoAlongOneAxisAtATime) {
  const Value image =
      windows(input({1, 3, 30, n}), {{9, 1, 1, 4, 4}, {7, 2, 2, 6, 6}}, Scalar::lowest(F32));
  const Value volume =
      windows(input({1, 2, 12, 13, 14}), Window(3, {5, 1, 1, 2, 1}), Scalar(F32, 0));
  check({reduce(image, ScalarOp::Max, {-2, -1}), sum(volume, {-3, -2, -1})}, {1, 37});
  const auto separate = separate_windows(graph);
  const std::vector<int> uses = count_uses(*separate);
  EXPECT_EQ(
      std::ranges::count_if(separate->nodes(),
                            [&](const Node& x) { return uses[x.id] && x.as<prim::Reduce>(); }),
      5);
}

TEST_P(Windows, AReflectedRowIsReadInVectorsBetweenItsBorders) {
  const Value x = input({2, n});
  graph.require_le(4, n, "the row is longer than its padding");
  check({view(x, {2, n + 6},
              [&](const Index& i) {
                const Sym phase = max(i[1] - 3, 3 - i[1]);
                return Index{i[0], min(phase, 2 * (n - 1) - phase)};
              })},
        {4, 13, 74});
}

TEST_P(Windows, AClampedImageThatIsFlattenedIsCopiedFirst) {
  const Value clamped = view(input({4, 5, 30}), {4, 5, 36}, [](const Index& i) {
    return Index{i[0], i[1], min(max(i[2] - 3, 0), 29)};
  });
  check({sum(reshape(clamped, {2, 360}), {1})});
  EXPECT_THAT(print(graph), HasSubstr("stored"));
}

TEST_P(Windows, APoolAfterAConvolutionIsTransposedIntoAnOutput) {
  const Value image = convolution(input({1, 3, 4, 40}), weights({32, 3, 3, 3}), Window(2, {3}), 1);
  const std::string plan =
      check({sum(windows(image, Window(2, {2}), Scalar(F32, 0)), {-2, -1}) / 4});
  if (GetParam() == "x86-64-v3") EXPECT_THAT(plan, HasSubstr("transposition"));
}

TEST_P(Windows, ADepthwiseLayerWithChannelsFirstHasVectorsAcrossItsWindows) {
  EXPECT_THAT(check({convolution(input({1, 4, 200}), weights({4, 1, 15}), {{15, 2, 1, 7, 7}}, 4)}),
              HasSubstr("depthwise"));
}

TEST_P(Windows, LargeWeightsTakeTheDirectWayForATinyImage) {
  const Value filters = constant(graph, trained_weights(random, {352, 352, 3, 3}));
  graph.add_output("y", convolution(input({1, 352, n, n}), filters, Window(2, {3, 1, 1, 1, 1}), 1));
  EXPECT_THAT(print(*use_winograd(graph, [](const Node&) { return 2; })), HasSubstr("= if "));
  if (GetParam() == "x86-64-v3") check({}, {2, 8}, 1e-3);
}

INSTANTIATE_TEST_SUITE_P(EachTarget, Windows, ::testing::ValuesIn(kTargets), target_name);

}  // namespace
}  // namespace ingot::test
