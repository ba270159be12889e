// What lies outside a result's window must not change it, whatever Winograd's tiles hold.
#include <cmath>

#include "base/vectors.hpp"
#include "compile/schedule_test.hpp"
#include "ops/composites.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using enum DType;

class Winograd : public ScheduleTest {
 protected:
  static constexpr int64_t kChannels = 64;

  Value layer(Value x, int64_t padding = 1) {
    const Value filters =
        constant(graph, trained_weights(random, {kChannels, x.dim(1).constant_term(), 3, 3}));
    return convolution(x, filters, Window(2, {3, 1, 1, padding, padding}), 1);
  }

  /// Sets all the channels of each pixel for which `value` gives something.
  void paint(const std::function<std::optional<float>(int64_t row, int64_t column)>& value) {
    adjust_input = [=](const Tensor& image) {
      const int64_t width = image.shape()[3];
      for (int64_t i = 0; float& x : image.elements<float>()) {
        x = value(i / width % image.shape()[2], i % width).value_or(x);
        ++i;
      }
    };
  }

  /// The sum of a pixel's magnitudes hides the rounding of huge results, but no damage to others.
  static Value compressed(Value y) { return where(greater(sum(abs(y), {1}, true), 1e4), -1, y); }
};

TEST_P(Winograd, FixedAndDynamicImages) {
  const Value fixed = layer(input({2, 99, 16, 19}));
  EXPECT_THAT(
      check({maximum(layer(fixed), 0) + fixed, layer(input({1, 99, n, n}))}, {1, 6, 13}, 1e-4),
      HasSubstr("fallback"));
}

TEST_P(Winograd, LongDilatedAndStridedWindowsInAnyRank) {
  const auto convolved = [&](const Shape& sizes, const Window& window) {
    std::vector<int64_t> shape{96, 96};
    for (const WindowAxis& axis : window) shape.push_back(axis.size.constant_term());
    const Value x = input(joined(Shape{1, 96}, sizes));
    return convolution(x, constant(graph, trained_weights(random, shape)), window, 1) / 4;
  };
  const Value signal = convolved({n}, {{7, 1, 3, 9, 9}});
  const std::string plan =
      check({maximum(signal, 0), convolved({9, 11}, Window(2, {5, 1, 1, 2, 2})),
             convolved({5, 8, 8}, {{3, 2}, {3, 1, 1, 1, 1}, {3, 1, 2, 2, 2}})},
            {1, 50}, 1e-4);
  EXPECT_THAT(plan, HasSubstr("fallback"));
}

TEST_P(Winograd, APieceOfAFilterDoesNotSpreadAnOutlierPastItsLastTap) {
  adjust_input = [](const Tensor& signal) {
    for (int64_t i = 0; i < signal.size(); i += 203) signal.elements<float>()[i] = NAN;
  };
  const Value filters = constant(graph, trained_weights(random, {96, 96, 7}));
  const Value y = convolution(input({1, 96, 406}), filters, {{7}}, 1);
  EXPECT_THAT(check({where(is_nan(y), 9, y / 4)}, {0}, 1e-4), HasSubstr("fallback"));
}

TEST_P(Winograd, AnOutlierReachesOnlyItsOwnWindows) {
  const std::array<float, 5> outliers{NAN, HUGE_VALF, -3.4e38F, 1e9F, -1e5F};
  paint([&](int64_t row, int64_t column) -> std::optional<float> {
    if (row % 7 != 3 || column % 9 != 0) return std::nullopt;
    return outliers[(row + column / 9) % outliers.size()];
  });
  const auto without_overflow = [](Value y) { return compressed(where(is_nan(y), HUGE_VAL, y)); };
  EXPECT_THAT(check({without_overflow(layer(input({2, kChannels, 18, 19}))),
                     without_overflow(layer(input({1, kChannels, n, 21}), 0))},
                    {5, 22}, 1e-4),
              HasSubstr("fallback"));
}

TEST_P(Winograd, AWindowOfZerosGivesZero) {
  paint([](int64_t row, int64_t column) {
    return row + column < 17 || row > 14 ? std::optional(0.0F) : std::nullopt;
  });
  EXPECT_THAT(check({equal(sum(abs(layer(input({1, kChannels, 18, 19}))), {1}), 0)}),
              HasSubstr("fallback"));
}

TEST_P(Winograd, AnImageOfHugeValuesDoesNotOverflow) {
  paint([](int64_t, int64_t) { return -3.4e38F; });
  const Tensor small = trained_weights(random, {kChannels, kChannels, 3, 3});
  for (float& x : small.elements<float>()) x /= 1024;
  const Value y =
      convolution(input({1, kChannels, 18, 18}), constant(graph, small), Window(2, {3}), 1);
  EXPECT_THAT(check({y / 3e35}, {0}, 1e-4), HasSubstr("fallback"));
}

INSTANTIATE_TEST_SUITE_P(EachTarget, Winograd, ::testing::ValuesIn(kTargets), target_name);

}  // namespace
}  // namespace ingot::test
