// Without AMX, these run through the portable definition of a MatrixProduct.
#include "compile/schedule_test.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using enum DType;

class MatrixUnit : public ScheduleTest {
 protected:
  Value product(Value lhs, Value rhs, int batch_rank = 0, int reduce_rank = 1) {
    return {&graph.add(prim::Contract{batch_rank, reduce_rank, /*widens=*/true}, {lhs, rhs}), 0};
  }
  Value fixed(DType type, std::vector<int64_t> shape) {
    return constant(graph, random_tensor(random, type, std::move(shape)));
  }

  /// The depths end with a whole step, and with a part of one.
  void check_products(DType lhs, DType rhs) {
    const Value image = windows(input({2, 12, 9, 7}, lhs), Window(2, {3, 2}), Scalar(lhs, 0));
    const std::string plan =
        check({product(input({n, 128}, lhs), fixed(rhs, {128, 64})),
               product(input({300, 67}, lhs), fixed(rhs, {67, 171})),
               product(input({3, 17, 200}, lhs), input({3, 200, 33}, rhs), 1),
               product(move_axis(image, 1, -1), fixed(rhs, {3, 3, 12, 20}), 0, 3)},
              {0, 1, 32, 33, 600});
    EXPECT_THAT(plan, Not(::testing::ContainsRegex("(int8|bfloat16)(\n|,)")));
    EXPECT_THAT(plan, HasSubstr("matrix unit"));
  }
};

TEST_P(MatrixUnit, Bytes) { check_products(U8, I8); }

TEST_P(MatrixUnit, Bfloat16) { check_products(BF16, BF16); }

TEST_P(MatrixUnit, SmallProductsStayInVectors) {
  EXPECT_THAT(check({product(input({4, 128}, U8), fixed(I8, {128, 64})),
                     product(input({64, 32}, U8), fixed(I8, {32, 64}))}),
              Not(HasSubstr("matrix unit")));
}

INSTANTIATE_TEST_SUITE_P(EachTarget, MatrixUnit, ::testing::Values("x86-64-v4-amx"), target_name);

}  // namespace
}  // namespace ingot::test
