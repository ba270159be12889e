// Products with weights in blocks, for each part of a format.
#include "compile/schedule_test.hpp"
#include "ops/block_quantization.hpp"
#include "rewrite/grouped_products.hpp"

namespace ingot::test {
namespace {

using enum BlockFormat::Order;
using Offset = BlockFormat::Offset;

const std::vector<BlockFormat> kBlockFormats{
    {4, 32, DType::F32},
    {4, 128, DType::F16, Adjacent, Offset::PackedZeroPoint},
    {4, 48, DType::F16, Planar, Offset::Minimum},
    {8, 16, DType::BF16, Adjacent, Offset::FloatZeroPoint},
    {8, 256, DType::F32, Planar, Offset::None, 0},
    {2, 16, DType::F32, Adjacent, Offset::PackedZeroPoint},
};

class BlockWeightsTest : public ScheduleTest {
 protected:
  Value bytes(std::vector<int64_t> shape, std::optional<uint8_t> each = {}) {
    Tensor tensor(DType::U8, std::move(shape));
    for (uint8_t& x : tensor.elements<uint8_t>()) x = each.value_or(random());
    return constant(graph, tensor);
  }

  /// [depth, columns].
  Value matrix(const BlockFormat& format, int64_t depth, int64_t columns) {
    const int64_t groups = (depth - 1) / format.group_size + 1;
    const auto floats = [&] {
      return folded(cast(weights({columns, groups}) / (16 << format.bits), format.scale_type));
    };
    BlockWeights parts{format, bytes({columns, groups, format.bytes_in_group()}), floats()};
    if (format.offset == Offset::PackedZeroPoint) {
      parts.offsets = bytes({columns, (groups - 1) / format.codes_in_byte() + 1});
    } else if (format.offset != Offset::None) {
      parts.offsets = floats();
    }
    return transpose(dequantize_blocks(parts, depth), {1, 0});
  }

  static int count(const std::string& text, std::string_view word) {
    int found = 0;
    for (size_t at = 0; (at = text.find(word, at)) != std::string::npos; ++at) ++found;
    return found;
  }
};

TEST_P(BlockWeightsTest, EachFormatWithRowsOfFloatsAndOfBytes) {
  const Value x = input({n, 600});
  Values results;
  for (const BlockFormat& format : kBlockFormats) {
    const Value w = matrix(format, 600, 37);
    results.push_back(matmul(x, w));
    results.push_back(matmul(round_to_bytes(x, format.group_size), w));
  }
  const std::string schedules = check(results, {0, 1, 15}, 1e-5);
  EXPECT_EQ(count(schedules, "grouped int"), 2 * kBlockFormats.size()) << schedules;
  EXPECT_EQ(count(schedules, "to float"), kBlockFormats.size()) << schedules;

  // The kernel's own decomposition means the same.
  const auto grouped = use_grouped_products(
      graph, {target.core.dot_lhs, target.core.lanes(DType::F32), target.core.vector_registers});
  const std::vector<Tensor> inputs = random_inputs(graph, 1, {{"n", 2}});
  EXPECT_TRUE(agree(interpret(*grouped, inputs), interpret(graph, inputs), 1e-5));
}

TEST_P(BlockWeightsTest, LargestProductsDoNotOverflow) {
  adjust_input = [](const Tensor& x) { std::ranges::fill(x.elements<float>(), -127); };
  const Value x = round_to_bytes(input({n, 256}), 256);
  const auto product = [&](int bits) {
    const BlockWeights parts{{bits, 256, DType::F32},
                             bytes({3, 1, 32 * bits}, 0xff),
                             full(graph, {3, 1}, {DType::F32, 1})};
    return matmul(x, transpose(dequantize_blocks(parts, 256), {1, 0}));
  };
  EXPECT_EQ(count(check({product(4), product(8)}, {5}), "grouped int"), 2);
}

TEST_P(BlockWeightsTest, OnTheLeftAndWithScalesInBlocks) {
  const Value scales = dequantize_blocks(
      {{8, 16, DType::F32}, bytes({9, 1, 16}), weights({9, 1}) / 4096}, /*length=*/4);
  const Value w = dequantize_blocks({{4, 16, DType::F32}, bytes({9, 4, 8}), scales}, 64);
  EXPECT_EQ(count(check({matmul(w, input({64, n}))}, {3}, 1e-5), "grouped int"), 1);
}

INSTANTIATE_TEST_SUITE_P(Targets, BlockWeightsTest,
                         ::testing::ValuesIn(joined(kTargetsAndGpus,
                                                    std::array{"x86-64-v4-vnni", "aarch64-nodot"})),
                         target_name);

}  // namespace
}  // namespace ingot::test
