#include <cmath>

#include "compile/schedule_test.hpp"

namespace ingot::test {
namespace {

using enum DType;

class Sorts : public ScheduleTest {};

TEST_P(Sorts, AnyCountOfAnyKeysIsStable) {
  adjust_input = [&](const Tensor& keys) {
    const DType type = keys.dtype();
    const std::array special{Scalar::lowest(type), Scalar::highest(type), Scalar(type, NAN),
                             Scalar(type, -0.0), Scalar(type, 0)};
    for (int64_t i = 0; i < keys.size(); ++i) {
      const double any = std::ldexp(static_cast<int>(random() % 201) - 100, random() % 24);
      set_element(keys, i, random() % 4 ? Scalar(type, any) : special[random() % special.size()]);
    }
  };
  Values orders;
  for (const DType type : {F32, F64, F16, I8, U32, I64}) {
    const Value x = input({2, n}, type);
    orders = joined(orders, Values{argsort(x, 1, n, false), argsort(x, 1, min(n, 3), true),
                                   argsort(x, 1, min(n, 100), false)});
  }
  orders.push_back(argsort(input({n, 3}), 0, n / 2, true));
  check(orders, {0, 1, 17, 150, 1111});
}

TEST_P(Sorts, KeysMeanWhatTheirFloatsDo) {
  graph.add_output("order", argsort(input({7}), 0, 7, false));
  const Tensor keys = tensor_of(F32, {7}, {NAN, 0, INFINITY, -0.0, -1e-45, -INFINITY, -NAN});
  EXPECT_EQ(elements_of(Compiled(graph, target).call({keys})[0]),
            (std::vector<double>{5, 4, 1, 3, 2, 0, 6}));
}

INSTANTIATE_TEST_SUITE_P(EachTarget, Sorts, ::testing::ValuesIn(kTargets), target_name);

}  // namespace
}  // namespace ingot::test
