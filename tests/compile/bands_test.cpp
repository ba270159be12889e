// With a tiny cache, small images are cut into bands as large ones are.
#include "compile/schedule_test.hpp"
#include "ops/composites.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;

class Bands : public ScheduleTest {
 protected:
  // Bands pay only where arithmetic is fast beside memory, which it isn't without vectors.
  void SetUp() override {
    if (target.core.lanes(DType::F32) == 1) target.core.multiply_adds_in_cycle = 16;
  }
  Value layer(Value x, int64_t outputs, const WindowAxis& axis, int64_t groups = 1) {
    const int64_t taps = axis.size.constant_term();
    return convolution(x, weights({outputs, x.dim(1).constant_term() / groups, taps, taps}),
                       Window(2, axis), groups);
  }
};

TEST_P(Bands, AnExpansionADepthwiseConvolutionAndAProjection) {
  target.core.level2_cache_bytes = 64 << 10;
  const auto block = [&](Value x, int64_t stride) {
    x = minimum(maximum(layer(x, 36, {1}), 0), 6);
    return layer(maximum(layer(x, 36, {3, stride, 1, 1, 1}, 36), 0), 2, {1});
  };
  const Value image = input({n, 2, 48, 21});
  EXPECT_THAT(check({block(minimum(block(image, 1) + image, 9), 2)}, {0, 1, 2}),
              HasSubstr("bands of matmul"));
}

TEST_P(Bands, WinogradWithCroppedTilesAndAResidual) {
  target.core.level2_cache_bytes = 512 << 10;
  const Value image = layer(input({1, 2, 62, 30}), 48, {1}) / 16;
  const Value filters = constant(graph, trained_weights(random, {48, 48, 3, 3}));
  const Value y = convolution(image, filters, Window(2, {3, 1, 1, 1, 1}), 1);
  EXPECT_THAT(check({maximum(y + image, 0)}, {0}, 1e-4), HasSubstr("bands of map, matmul"));
}

TEST_P(Bands, SmallStagesDoNotPartLargeOnes) {
  target.core.level2_cache_bytes = 64 << 10;
  const Value expanded = layer(input({1, 2, 48, 21}), 36, {1}) % 8;
  // These weights are packed between the two convolutions.
  const Value y = convolution(expanded, input({2, 36, 1, 1}), Window(2, {1}), 1);
  EXPECT_THAT(check({y}), ::testing::ContainsRegex("bands of matmul.*, matmul"));
}

TEST_P(Bands, RandomChains) {
  int banded = 0;
  for (unsigned seed = 0; seed < seed_count(12); ++seed) {
    random.seed(seed);
    const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
    Graph chain;
    Value x = chain.add_input(
        "x",
        {DType::F32, {1 + below(2), 2, seed % 3 == 0 ? n : 24 * (2 + below(3)), 9 + below(9)}});
    for (int i = 0; i < 4; ++i) {
      const int64_t channels = x.dim(1).constant_term();
      const int64_t taps = 1 + below(3);
      const int64_t dilation = 1 + below(2);
      const int64_t before = below((taps - 1) * dilation + 1);
      const Window window(
          2, {taps, 1 + below(4) / 3, dilation, before, (taps - 1) * dilation - before});
      const auto filters = [&](std::vector<int64_t> shape) {
        return constant(chain, random_tensor(random, DType::F32, std::move(shape)));
      };
      if (i % 2 == 0) {
        x = convolution(x, filters({i == 0 ? 17 + below(20) : 5, channels, 1, 1}), Window(2, {1}),
                        1);
      } else if (below(2) == 0) {
        x = convolution(x, filters({channels, 1, taps, taps}), window, channels);
      } else {
        x = sum(windows(x, window, {DType::F32, 1}), {4, 5});
      }
      x = minimum(maximum(x, -50), 50);
    }
    chain.add_output("y", x);
    target.core.level2_cache_bytes = 16 << (10 + below(3));
    Compiled compiled(chain, target);
    for (const int64_t size : seed % 3 == 0 ? std::vector{1, 2, 11, 37} : std::vector{0}) {
      EXPECT_TRUE(compiled.matches_interpreter(random_inputs(chain, seed, {{"n", size}}), 0, 3))
          << "seed " << seed << ", n = " << size;
    }
    banded += compiled.schedules().find("bands") != std::string::npos;
  }
  EXPECT_GT(banded, 0);
}

INSTANTIATE_TEST_SUITE_P(EachTarget, Bands, ::testing::ValuesIn(kTargets));

}  // namespace
}  // namespace ingot::test
