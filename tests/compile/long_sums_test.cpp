// Equal terms all round the same way, so their plain sum drifts fastest.
#include <cmath>

#include "compile/schedule_test.hpp"
#include "ops/composites.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using enum DType;

class LongSums : public ScheduleTest {
 protected:
  static constexpr float kTerm = 0.7F;
  static constexpr int64_t kLength = 200'003;

  static Tensor filled(std::vector<int64_t> shape, float value) {
    const Tensor tensor(F32, std::move(shape));
    std::ranges::fill(tensor.elements<float>(), value);
    return tensor;
  }

  Value ones(std::vector<int64_t> shape) { return constant(graph, filled(std::move(shape), 1)); }
  Value count(const Sym& terms) { return cast(dim_value(graph, terms), F32); }

  /// With kTerm in every element of the inputs, so is every element of these results.
  std::string expect_means(const Values& means, const CompileOptions& options = {}) {
    for (const Value& x : means) graph.add_output(std::to_string(graph.outputs().size()), x);
    Compiled compiled(graph, target, options);
    for (const int64_t size : {int64_t{515}, kLength}) {
      const auto inputs = transformed(graph.inputs(), [&](const NamedValue& x) {
        return filled(transformed(x.value.shape(),
                                  [&](const Sym& dim) {
                                    return substitute(dim, {{n, size}}).constant_term();
                                  }),
                      kTerm);
      });
      const std::vector<Tensor> outputs = compiled.call(inputs, 3);
      const auto exact =
          transformed(outputs, [](const Tensor& x) { return filled(x.shape(), kTerm); });
      EXPECT_TRUE(agree(outputs, exact, 1e-5 * kTerm)) << "n = " << size;
      EXPECT_TRUE(agree(compiled.call(inputs, 1), outputs)) << "n = " << size;
    }
    return compiled.schedules();
  }

  /// Small cores have no sizes that are chosen at run time.
  Sym length() const { return target.core.is_microcontroller() ? kLength : n; }
};

TEST_P(LongSums, AlongAnyAxes) {
  const Value columns = input({length(), 9});
  const Value image = input({401, 3, 503});
  const Value narrow = input({kLength, 2, 5});
  expect_means({mean(columns, {0}), mean(columns, {0, 1}), mean(image, {0, 2}),
                mean(narrow, {0, 2}), mean(narrow, {0}), mean(input({2100, 2100}), {0})});
}

TEST_P(LongSums, InProducts) {
  const Value rows = input({7, length()});
  const Value image = input({1, 2000, 4, 4});
  const Value other = input({length(), 5}) / kTerm;
  EXPECT_THAT(
      expect_means({matmul(rows, other) / count(length()),
                    matmul(slice(rows, 0, 0, 1), other) / count(length()),
                    matmul(input({2, kLength}), ones({kLength, 5})) / kLength,
                    matmul(input({2, 3000}), ones({3000, 5})) / 3000,
                    convolution(image, ones({5, 2000, 3, 3}), Window(2, {3}), 1) / 18000,
                    convolution(input({1, 3, 9000, 2}), ones({5, 3, 8999, 2}), {{8999}, {2}}, 1) /
                        (8999 * 6)}),
      HasSubstr(target.core.is_microcontroller() ? "patches" : "matmul"));
}

TEST_P(LongSums, InEachPrefix) {
  const auto means = [&](Value x, int axis) {
    return cumulative(x, ScalarOp::Add, axis) / cast(iota(graph, x.shape(), axis) + 1, F32);
  };
  expect_means({means(input({2, length()}), 1), means(input({length(), 3}), 0)});
}

TEST_P(LongSums, InAttention) {
  const Value scores = matmul(input({3, 4}), move_axis(input({length(), 4}), 0, 1));
  // Rising scores make the earlier sums decay in every block.
  const Value rising = scores + cast(iota(graph, scores.shape(), 1) / 1000, F32) / 64;
  const std::string schedules = expect_means({matmul(softmax(rising, -1), input({length(), 5}))});
  EXPECT_EQ(schedules.starts_with("attention\n"), !target.core.is_microcontroller());
}

TEST_P(LongSums, InAScatter) {
  const Value updates = input({length(), 2});
  const Value place = cast(updates, I64);
  const Value sums = scatter(
      full(graph, {3, 2}, {F32, 0}), updates,
      [&](const Index& i) { return std::vector<GatherIndex>{place, i[1]}; }, ScalarOp::Add);
  expect_means({slice(sums, 0, 0, 1) / count(length())});
}

TEST_P(LongSums, KeepInfinitiesAndNaN) {
  const Value x = input({20'000, 4});
  const Value is_odd_one = equal(iota(graph, x.shape(), 0), 700);
  const Value column = iota(graph, x.shape(), 1);
  Value y = where(is_odd_one & equal(column, 0), HUGE_VAL, x);
  y = where(is_odd_one & equal(column, 1), NAN, y);
  y = where(equal(column, 2), -3e38, y);
  check({sum(y, {0}), cumulative(y, ScalarOp::Add, 0)});
}

INSTANTIATE_TEST_SUITE_P(EachTarget, LongSums,
                         ::testing::ValuesIn(joined(kTargetsAndGpus, std::array{"cortex-m4"})),
                         target_name);

}  // namespace
}  // namespace ingot::test
