// On a small core, layers take turns by rows.
#include "compile/schedule_test.hpp"
#include "ops/composites.hpp"

namespace ingot::test {
namespace {

class Streams : public ScheduleTest {};

TEST_P(Streams, RandomNetworks) {
  int streamed = 0;
  for (unsigned seed = 0; seed < seed_count(5); ++seed) {
    SCOPED_TRACE(seed);
    random.seed(seed + 1000 * target.core.bytes_in_dot);
    const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
    Graph network;
    const auto layer = [&](Value x, int64_t outputs, const WindowAxis& rows, int64_t groups = 1) {
      const Tensor weights =
          random_tensor(random, DType::F32,
                        {outputs, x.dim(1).constant_term() / groups, rows.size.constant_term(), 3});
      return minimum(
          maximum(convolution(x, constant(network, weights), {rows, {3, 1, 1, 1, 1}}, groups), -7),
          9);
    };
    Value x =
        layer(network.add_input("x", {DType::F32, {1, 1, 60 + below(20), 3 + below(6)}}), 6, {1});
    for (int i = 0; i < 4; ++i) {
      const int64_t channels = x.dim(1).constant_term();
      const WindowAxis rows{1 + below(3), 1 + below(3) / 2, 1 + below(2), below(3), below(3)};
      const WindowAxis same{3, 1, 1, 1, 1};
      switch (below(5)) {
        case 0: x = layer(x, 5 + below(4), rows); break;
        case 1: x = layer(x, channels, rows, channels); break;
        case 2: x = x + layer(layer(x, 5, same), channels, same); break;
        case 3: x = concat({layer(x, 3, same), layer(x, 4, {1})}, 1); break;
        default: x = reduce(windows(x, {rows, {1}}, Scalar(DType::F32, -9)), ScalarOp::Max, {4, 5});
      }
      if (below(8) == 0) network.add_output(std::to_string(i), x);
    }
    network.add_output("y", sum(layer(x, 2, {1}), {2}));
    Compiled compiled(network, target);
    EXPECT_TRUE(compiled.matches_interpreter(random_inputs(network, seed), 0));
    streamed += compiled.schedules().find("slide") != std::string::npos;
  }
  EXPECT_GE(streamed, 1);
}

INSTANTIATE_TEST_SUITE_P(EachTarget, Streams, ::testing::ValuesIn(kSmallTargets));

}  // namespace
}  // namespace ingot::test
