// Products of bytes, over their whole range, so that an instruction that saturates would show.
#include "compile/schedule_test.hpp"
#include "graph/printer.hpp"
#include "ops/quantized/quantization.hpp"
#include "rewrite/passes.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using enum DType;

class IntegerProducts : public ScheduleTest {
 protected:
  IntegerProducts() {
    adjust_input = [this](const Tensor& tensor) {
      if (size_of(tensor.dtype()) == 1) fill_with_bytes(tensor);
    };
  }

  void fill_with_bytes(const Tensor& tensor) {
    constexpr uint8_t kExtremes[] = {0, 127, 128, 255};
    for (uint8_t& byte : tensor.elements<uint8_t>())
      byte = random() % 2 ? random() : kExtremes[random() % 4];
  }

  Value bytes(DType dtype, std::vector<int64_t> shape) {
    const Tensor tensor(dtype, std::move(shape));
    fill_with_bytes(tensor);
    return constant(graph, tensor);
  }
  Value number(DType dtype, double value) { return constant(graph, Scalar(dtype, value)); }
};

TEST_P(IntegerProducts, MatmulOfEachTypeAndZeroPoint) {
  Values results;
  for (const DType left : {U8, I8}) {
    for (const DType right : {U8, I8}) {
      const Value a = input({n, 67}, left);
      results.push_back(integer_matmul(a, {}, bytes(right, {67, 50}), {}));
      results.push_back(
          integer_matmul(a, input({n, 1}, left), bytes(right, {67, 9}), bytes(right, {9})));
    }
  }
  EXPECT_THAT(check(results, {0, 1, 13}), HasSubstr(" int"));
}

TEST_P(IntegerProducts, ColumnsAreFoldedOnlyWhereTheirSumsFit) {
  const auto multiplied = [&](int rows, int64_t depth, int8_t even, int8_t odd) {
    const Tensor weights(I8, {depth, 7});
    for (int i = 0; int8_t& weight : weights.elements<int8_t>())
      weight = i++ % 7 % 2 == 1 ? odd : random() % 2 == 1 ? even : static_cast<int8_t>(random());
    return integer_matmul(input({rows, depth}, I8), {}, constant(graph, weights), {});
  };
  const std::string schedules = check({multiplied(5, 516, -128, -127), multiplied(1, 35, -1, 127),
                                       multiplied(2, 517, 1, 127), multiplied(2, 9, -1, -128)});
  if (target.core.bytes_in_dot != 4) return;
  EXPECT_THAT(schedules, testing::AllOf(HasSubstr("3x2 int8 folded"), HasSubstr("1x4 int8 folded"),
                                        testing::Not(HasSubstr("2x2 int8 folded"))));
}

TEST_P(IntegerProducts, WinogradsMethodStaysExact) {
  const auto convolved = [&](const Shape& image, const Tensor& weights, const Window& window) {
    return integer_convolution(input(image, U8), number(U8, 255), constant(graph, weights),
                               number(I8, -128), window, 1);
  };
  const auto filters = [&](std::vector<int64_t> shape) {
    const Tensor tensor(I8, std::move(shape));
    fill_with_bytes(tensor);
    return tensor;
  };
  // The results of these would leave no bits for the gain of the larger tiles.
  const Tensor largest(I8, {64, 80, 3, 3});
  std::ranges::fill(largest.elements<int8_t>(), 127);
  const Window square(2, {3, 1, 1, 1, 1});
  check({convolved({1, 64, 18, n}, filters({64, 64, 3, 3}), square),
         convolved({1, 80, 16, 16}, largest, square),
         convolved({2, 64, 101}, filters({64, 64, 3}), {{3, 1, 2, 0, 3}})},
        {1, 13});
  EXPECT_THAT(print(*use_integer_products(graph, I16, I16, [](const Node&) { return 4; })),
              testing::AllOf(HasSubstr("i32[36,"), HasSubstr("i32[16,"), HasSubstr("i32[6,")));
}

TEST_P(IntegerProducts, OperandsFromInputsOfAnyDepthOrWeightsOnTheLeft) {
  check({integer_matmul(input({2, 7, n}, U8), input({}, U8), input({2, n, 19}, I8), input({}, I8)),
         integer_matmul(bytes(I8, {21, 40}), number(I8, 3), input({40, n}, U8), number(U8, 200)),
         integer_matmul(input({1, n}, U8), {}, input({n, 5}, U8), {})},
        {0, 1, 2, 3, 4, 5, 70});
}

TEST_P(IntegerProducts, ConvolutionsPadWithTheZeroPoint) {
  const Window same(2, {3, 1, 1, 1, 1});
  const Value image = input({1, 8, n, 9}, U8);
  check({integer_convolution(input({2, 3, 13, 11}, I8), number(I8, -7), bytes(I8, {20, 3, 7, 7}),
                             {}, Window(2, {7, 2, 1, 3, 3}), 1),
         integer_convolution(image, input({}, U8), bytes(U8, {18, 8, 3, 3}),
                             bytes(U8, {18, 1, 1, 1}), same, 1),
         integer_convolution(image, number(U8, 9), bytes(I8, {12, 2, 3, 3}), {}, same, 4),
         integer_convolution(image, number(U8, 3), bytes(I8, {24, 1, 3, 3}), {}, same, 8),
         integer_convolution(image, number(U8, 250), bytes(I8, {8, 1, 3, 3}), number(I8, 1), same,
                             8)},
        {1, 6});
}

TEST_P(IntegerProducts, DequantizedOperandsAreMultipliedAsIntegers) {
  // Scales that are powers of two keep the floats exact too.
  const Value scales = constant(graph, tensor_of(F32, {4}, {0.5, 0.25, 1, 0.125}));
  const Value image = dequantize(input({1, 6, n, 5}, U8), {number(F32, 0.25), number(U8, 100)});
  const Value filters = dequantize(bytes(I8, {4, 6, 3, 3}), {scales, {}, 0});
  const Value y = quantize(convolution(image, filters, Window(2, {3, 1, 1, 1, 1}), 1),
                           {number(F32, 64), number(I8, 5)}, I8);
  const Value rows = reshape(dequantize(y, {number(F32, 2), number(I8, 5)}), {n, 20});
  const std::string schedules = check(
      {y, matmul(rows,
                 transpose(dequantize(bytes(U8, {4, 20}), {scales, bytes(U8, {4}), 0}), {1, 0}))},
      {1, 7});
  EXPECT_THAT(schedules, testing::Not(testing::ContainsRegex("matmul [0-9x]*\n")));
}

TEST_P(IntegerProducts, AQuantizationThatIsUndoneStillRoundsAndSaturates) {
  const Value x = input({40}) * 9 / input({40});
  const auto round_trip = [&](DType type, double zero_point) {
    const Quantization q{number(F32, 0.3), number(type, zero_point)};
    return 1 / dequantize(quantize(where(equal(iota(graph, {40}, 0), 7), NAN, x), q, type), q);
  };
  check({round_trip(U8, 0), round_trip(U8, 200), round_trip(I8, -100), round_trip(I8, 0)});
}

TEST_P(IntegerProducts, ScalesThatChangeAlongTheSumStayFloats) {
  const Value scales = constant(graph, tensor_of(F32, {3}, {0.5, 0.25, 1}));
  const Value product = matmul(dequantize(input({5, 3}, U8), {scales, {}, 1}),
                               dequantize(bytes(I8, {3, 9}), {number(F32, 2)}));
  EXPECT_THAT(check({product}), testing::Not(HasSubstr(" int")));
}

INSTANTIATE_TEST_SUITE_P(EachTarget, IntegerProducts,
                         ::testing::ValuesIn(joined(kTargetsAndGpus, kSmallTargets,
                                                    std::array{"x86-64-v3-vnni", "x86-64-v4-vnni",
                                                               "x86-64-v4-amx", "aarch64-nodot"})),
                         target_name);

}  // namespace
}  // namespace ingot::test
