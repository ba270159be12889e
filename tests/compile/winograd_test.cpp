// What lies outside a result's window must not change it, whatever Winograd's tiles hold.
#include <cmath>

#include "base/vectors.hpp"
#include "compile/schedule_test.hpp"
#include "ops/composites.hpp"
#include "ops/weight_gradient.hpp"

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

  /// Weights that vary repay their transform only over many tiles, the more the faster the core is.
  void make_products_costly() { target.core.multiply_adds_in_cycle = 1; }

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

TEST_P(Winograd, AStridedFirstLayerKeepsOutliersInTheirWindows) {
  paint([](int64_t row, int64_t column) {
    return row % 23 == 5 && column % 19 == 4 ? std::optional(NAN) : std::nullopt;
  });
  const Value filters = constant(graph, trained_weights(random, {32, 8, 7, 7}));
  const Value y = convolution(input({1, 8, 45, 62}), filters, Window(2, {7, 2, 1, 3, 3}), 1);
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

TEST_P(Winograd, WeightsThatVaryAndTheirGradient) {
  make_products_costly();
  const Window window(2, {3, 1, 1, 1, 1});
  const Value x = input({2, kChannels, 15, 16});
  // A square root leaves the inputs no small multiples, which would all be computed directly.
  const Value filters = sqrt(abs(input({80, kChannels, 3, 3})) / 700) - 0.04;
  const Value gradient = sqrt(abs(input({2, 80, 15, 16}))) - 1;
  const std::string plan =
      check({convolution(x, filters, window, 1), weight_gradient(x, gradient, window, 1) / 32}, {0},
            1e-4);
  EXPECT_THAT(plan, ::testing::ContainsRegex("fallback(.|\n)*fallback"));
}

TEST_P(Winograd, AGradientGetsAnOutlierOrZerosOnlyInTheTapsThatSeeThem) {
  make_products_costly();
  const Window window(2, {3, 1, 1, 1, 1});
  const Shape shape{2, kChannels, 15, 16};
  const Value row = iota(graph, shape, 2);
  const Value is_corner = equal(row + iota(graph, shape, 3), 0);
  const Value x = input(shape);
  const Value gradient = input(shape) / 32;
  const auto of_weights = [&](Value image, Value of_result) {
    return weight_gradient(image, of_result, window, 1);
  };
  const Value with_nan = of_weights(where(is_corner, NAN, x), gradient);
  const Value with_outlier = of_weights(where(is_corner, 1e9, x), gradient);
  // Only the filter's last row pairs these.
  const Value sparse =
      of_weights(where(equal(row, 6), x / 3, 0), where(equal(row, 5), gradient, 0));
  EXPECT_THAT(check({where(is_nan(with_nan), 9, with_nan), slice(with_outlier, 2, 2, 1),
                     equal(slice(sparse, 2, 0, 2), 0)},
                    {0}, 1e-4),
              HasSubstr("fallback"));
}

INSTANTIATE_TEST_SUITE_P(EachTarget, Winograd, ::testing::ValuesIn(kTargets), target_name);

}  // namespace
}  // namespace ingot::test
