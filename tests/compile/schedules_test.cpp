// Sizes that reach the blocking, the tasks and the borders of each schedule.
#include <gmock/gmock.h>

#include "base/vectors.hpp"
#include "compile/schedule_test.hpp"
#include "graph/builder.hpp"
#include "ops/composites.hpp"
#include "ops/weight_gradient.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using enum DType;

class Schedules : public ScheduleTest {};

TEST_P(Schedules, MatmulOfEveryHeight) {
  const auto heights = joined(std::vector<int64_t>{100, 531}, sequence(0, 26));
  check({maximum(matmul(input({n, 37}), weights({37, 75})) + weights({75}), 0)}, heights);
}

TEST_P(Schedules, MatmulOfEveryWidthAndDepth) {
  check({matmul(input({3, 11, n}), input({3, n, n}))},
        joined(std::vector<int64_t>{63, 64, 65, 130}, sequence(0, 18)));
}

TEST_P(Schedules, MatmulWithWeightsThatFit16Bits) {
  const Value x = input({n, 260});
  const auto rounded = [&](DType half) { return folded(widen(cast(weights({260, 270}), half))); };
  check({matmul(x, rounded(DType::BF16)), matmul(x, rounded(DType::F16))}, {1, 7});
}

TEST_P(Schedules, MatmulLargerThanTheCache) {
  const Value w = weights({2100, 130});
  check({matmul(input({133, 2100}), w), matmul(input({n, 2100}), w), matmul(input({2100}), w)},
        {7, 150});
}

TEST_P(Schedules, MatmulWithWeightsThatAreInputs) {
  const Value x = input({n, 37});
  const std::string schedules = check(
      {matmul(x, move_axis(input({139, 37}), 0, 1)) + input({139}), matmul(x, input({37, 139}))},
      joined(std::vector<int64_t>{23, 531}, sequence(0, 11)));
  if (!target.core.is_gpu()) EXPECT_THAT(schedules, HasSubstr("few rows or matmul"));
}

TEST_P(Schedules, MatmulWithNarrowInputsOfAnyDepth) {
  const Value x = input({2, 3, n});
  const Value tall = input({20, n});
  const Value half = widen(input({n, 300}, F16));
  check({matmul(x, widen(move_axis(input({2, 19, n}, BF16), 1, 2))),
         matmul(x, widen(cast(input({n, 19}), BF16))), matmul(tall, half),
         matmul(tall, widen(move_axis(input({300, n}, BF16), 0, 1)))},
        {0, 1, 8, 21, 2100});
}

TEST_P(Schedules, MatmulOfATransposedLeftOperand) {
  check({matmul(move_axis(input({n, 290}), 0, 1), input({n, 50}))}, {0, 1, 70});
}

TEST_P(Schedules, TranspositionsWithBordersAndPadding) {
  const Value x = input({2, n, 531});
  const std::string schedules =
      check({move_axis(x, 1, 2) + input({531, n}), move_axis(input({531, n}, BF16), 0, 1),
             pad(move_axis(x, 1, 2), {0, 3, 1}, {0, 2, 9}, {F32, 7})},
            {0, 1, 8, 16, 37});
  if (target.core.lanes(F32) >= 4) EXPECT_THAT(schedules, HasSubstr("transposition"));
}

TEST_P(Schedules, Attention) {
  const auto heads = [&](Value x) {
    return transpose(reshape(matmul(x, weights({96, 96})) / 64, {n, 3, 32}), {1, 0, 2});
  };
  const Value x = input({n, 96});
  const Value queries = heads(x);
  const Value scores = softmax(matmul(queries, move_axis(heads(x), 1, 2)), -1);
  const Value context = reshape(transpose(matmul(scores, heads(x)), {1, 0, 2}), {n, 96});
  check({layer_norm(matmul(context, weights({96, 96})), {1}, 1e-5)}, {0, 1, 16, 45}, 1e-4);
}

TEST_P(Schedules, ConvolutionsOfFixedAndDynamicImages) {
  const auto network = [&](Value x) {
    x = convolution(x, weights({20, 3, 7, 7}), Window(2, {7, 2, 1, 3, 3}), 1) % 8;
    x = convolution(x, weights({20, 1, 3, 3}), Window(2, {3, 1, 1, 1, 1}), 20) % 8;
    x = convolution(x, weights({36, 10, 3, 3}), Window(2, {3, 1, 2, 2, 2}), 2) % 8;
    x = convolution(x, weights({36, 1, 5, 5}), Window(2, {5, 2, 1, 2, 2}), 36) % 8;
    return reduce(windows(x, Window(2, {3, 2, 1, 1, 1}), Scalar::lowest(F32)), ScalarOp::Max,
                  {4, 5});
  };
  const Value fixed = network(input({2, 3, 9, 53}));
  check({fixed, network(input({1, 3, n, n}))}, {1, 6, 23, 41});
}

TEST_P(Schedules, SumsOverTheBatchAndThePixels) {
  const Value image = input({n, 3, 30, 33});
  const Window strided(2, {3, 2, 1, 1, 1});
  const Value y = convolution(image, input({40, 3, 3, 3}), strided, 1) % 8;
  check({sum(y, {0, 2, 3}), reduce(y, ScalarOp::Max, {2, 3}), weight_gradient(image, y, strided, 1),
         weight_gradient(y, y, Window(2, {1}), 1),
         weight_gradient(y, y, Window(2, {3, 1, 1, 1, 1}), 40)},
        {0, 3});
}

TEST_P(Schedules, NarrowGroupsAndStridedLanes) {
  const Value image = convolution(input({1, 2, 6, 11}), weights({48, 2, 1, 1}), Window(2, {1}), 1);
  const auto grouped = [&](int64_t inputs, int64_t outputs) {
    return convolution(image, weights({outputs * 48 / inputs, inputs, 3, 3}),
                       Window(2, {3, 1, 1, 1, 1}), 48 / inputs);
  };
  const Value row = input({63});
  check({grouped(4, 4), grouped(8, 8), grouped(1, 2), grouped(2, 3), slice(row, 0, 0, 32, 2),
         slice(row, 0, 62, 63, -1)});
}

TEST_P(Schedules, PaddingMasksOffWholeRegistersOfALoad) {
  const Value narrow = convolution(input({2, 13, n, 8}), weights({13, 1, 5, 2}),
                                   {{5, 1, 1, 5, 1}, {2, 1, 1, 1, 2}}, 13);
  const Value patches =
      windows(input({3, 33, 1, 1}, I64), {{3, 1, 1, 1, 1}, {5, 1, 1, 2, 2}}, {I64, 0});
  check({narrow, sum(patches * input({33, 1, 1, 3, 5}, I64), {4, 5})}, {1, 8});
}

TEST_P(Schedules, LongRowsAndLongColumns) {
  const Value x = input({3, n});
  check({x * 2 + input({n}), sum(x, {1}), sum(x, {0}), x - reduce(x, ScalarOp::Max, {1}, true),
         arg_extreme(x, ScalarOp::Min, 1, true)},
        {0, 1, 31, 32, 33, 4096, 4097, 50001});
}

TEST_P(Schedules, LongScansAndSorts) {
  const Value x = input({3, n});
  // Rising keys put every element on the list of candidates.
  const Value rising = x + cast(iota(graph, x.shape(), 1), F32);
  check({cumulative(x, ScalarOp::Add, 1), cumulative(x, ScalarOp::Add, 0), argsort(x, 1, n, false),
         argsort(x, 1, min(n, 5), false), argsort(rising, 1, min(n, 40), true),
         true_positions(less(x, 0))},
        {0, 1, 74, 75, 145, 3001});
}

TEST_P(Schedules, AFaultNamesItsNode) {
  const Value positions = input({n}, I64);
  graph.set_origin(std::make_shared<Origin>(Origin{"lookup", "Gather"}));
  graph.add_output("rows", take(weights({5, 40}), positions, 0));
  graph.set_origin(std::make_shared<Origin>(Origin{"ratio", "Div"}));
  graph.add_output("ratios", 12 / positions);
  Compiled compiled(graph, GetParam());
  const auto refusal_of = [&](double last) {
    return refusal([&] { compiled.call({tensor_of(I64, {3}, {1, 2, last})}); });
  };
  EXPECT_EQ(refusal_of(4), "");
  EXPECT_THAT(refusal_of(5), HasSubstr("node 'lookup' (Gather): an index is out of range"));
  EXPECT_THAT(refusal_of(-1), HasSubstr("node 'lookup' (Gather): an index is out of range"));
  EXPECT_THAT(refusal_of(0), HasSubstr("node 'ratio' (Div): integer division by zero"));
}

TEST_P(Schedules, ASizeThatOverflowsIsRefused) {
  const Value x = input({n, 0});
  graph.add_output("y", full(graph, {n, n, n}, {F32, 1}) + sum(x, {0, 1}));
  Compiled compiled(graph, GetParam());
  EXPECT_THAT(refusal([&] { compiled.call({Tensor(F32, {1 << 22, 0})}); }),
              HasSubstr("2^40 elements"));
}

INSTANTIATE_TEST_SUITE_P(EachTarget, Schedules, ::testing::ValuesIn(kTargetsAndGpus), target_name);

}  // namespace
}  // namespace ingot::test
