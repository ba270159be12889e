// What only GPUs have: tiles of each size, tensor cores, and rows that a block shares.
#include "compile/schedule_test.hpp"
#include "ops/composites.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using enum DType;

class Gpu : public ScheduleTest {};

TEST_P(Gpu, TilesOfEachSize) {
  target.core.shared_bytes = find_target("cuda").core.shared_bytes;
  const auto product = [&](int64_t rows, int64_t columns) {
    return matmul(input({rows, 19}), weights({19, columns})) + 1;
  };
  EXPECT_EQ(check({product(1290, 1200), product(700, 600), product(70, 45), product(3, 45)}),
            "matmul 128x128\nmatmul 64x64\nmatmul 32x32\nmatmul 16x32\n");
}

TEST_P(Gpu, HalvesGoToTheTensorCores) {
  const auto product = [&](DType type) {
    return convolution(input({2, 5, n, 9}, type), cast(weights({40, 5, 3, 3}), type),
                       Window(2, {3, 1, 1, 1, 1}), 1);
  };
  const std::string schedules = check({product(F16), product(BF16)}, {1, 7});
  EXPECT_THAT(schedules, HasSubstr(" f16"));
  EXPECT_THAT(schedules, HasSubstr(" bf16"));
}

TEST_P(Gpu, Tf32RoundsOperandsToTheNearestOfTenBits) {
  const std::vector<double> given{1 + 0x1p-10, 1 + 0x1.8p-11, 1 + 0x1p-12, -1 - 0x1.8p-11};
  const std::vector<double> rounded{1 + 0x1p-10, 1 + 0x1p-10, 1, -1 - 0x1p-10};
  const Value unit = constant(graph, tensor_of(F32, {2, 2}, {1, 0, 0, 1}));
  graph.add_output("y", matmul(input({2, 2}), unit));
  for (const auto& [suffix, expected] : {std::pair("", given), {"+tf32", rounded}}) {
    EXPECT_TRUE(agree(Compiled(graph, GetParam() + suffix).call({tensor_of(F32, {2, 2}, given)}),
                      {tensor_of(F32, {2, 2}, expected)}));
  }
}

TEST_P(Gpu, AttentionWithLargeHeadsInTf32) {
  target = find_target(GetParam() + "+tf32");
  const Value scores = matmul(input({n, 150}), input({150, n})) / 64;
  EXPECT_EQ(check({matmul(softmax(scores, -1), input({n, 140}))}, {37}, 2e-3), "attention\n");
}

TEST_P(Gpu, RowsThatFitOnTheChipAndRowsThatDoNot) {
  EXPECT_EQ(
      check({softmax(input({3, 5}), 1), softmax(input({3, 300}), 1), softmax(input({3, n}), 1)},
            {1, 700}, 1e-6),
      "rows\nrows\nrows\n");
}

TEST_P(Gpu, ABadIndexInABlockIsReportedAndNotFollowed) {
  graph.add_output("sums", sum(take(input({5}), input({2, 64}, I64), 0), {1}));
  Compiled compiled(graph, GetParam());
  EXPECT_EQ(compiled.schedules(), "block reduction\n");
  const std::vector inputs{tensor_of(F32, {5}, {1, 2, 3, 4, 5}), Tensor(I64, {2, 64})};
  inputs[1].elements<int64_t>()[77] = int64_t{1} << 40;
  EXPECT_THAT(refusal([&] { compiled.call(inputs); }), HasSubstr("an index is out of range"));
  inputs[1].elements<int64_t>()[77] = 4;
  EXPECT_TRUE(compiled.matches_interpreter(inputs, 0));
}

INSTANTIATE_TEST_SUITE_P(EachTarget, Gpu, ::testing::Values("opencl", "cuda"), target_name);

}  // namespace
}  // namespace ingot::test
