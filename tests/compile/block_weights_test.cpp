// Products with weights in blocks, for each part of a format.
#include "compile/schedule_test.hpp"
#include "ops/quantized/block_quantization.hpp"
#include "rewrite/weights/grouped_products.hpp"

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

/// Like ggml's Q4_K, Q5_K, Q6_K and Q3_K, and then its Q5_0 and codes of three planes.
const std::vector<BlockFormat> kFormatsOfGgml{
    {4, 32, DType::F16, Planar, Offset::Minimum, 0, 8},
    {5, 32, DType::F16, Planar, Offset::Minimum, 0, 8},
    {6, 16, DType::F16, Planar, Offset::None, 32, 16},
    {3, 16, DType::F16, Planar, Offset::None, 4, 16},
    {5, 32, DType::F16, Planar},
    {7, 64, DType::F32, Planar, Offset::FloatZeroPoint},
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
    const auto floats = [&](int64_t count, int divisor) {
      return folded(cast(weights({columns, count}) / (divisor << format.bits), format.scale_type));
    };
    const auto of_groups = [&] {
      return format.groups_in_superblock ? folded(cast(bytes({columns, groups}), DType::I8))
                                         : floats(groups, 16);
    };
    BlockWeights parts{format, bytes({columns, groups, format.bytes_in_group()}), of_groups()};
    if (format.offset == Offset::PackedZeroPoint) {
      parts.offsets = bytes({columns, (groups - 1) / format.codes_in_byte() + 1});
    } else if (format.offset != Offset::None) {
      parts.offsets = of_groups();
    }
    if (format.groups_in_superblock) {
      const int64_t superblocks = (groups - 1) / format.groups_in_superblock + 1;
      parts.super_scales = floats(superblocks, 2048);
      if (parts.offsets) parts.super_offsets = floats(superblocks, 2048);
    }
    return transpose(dequantize_blocks(parts, depth), {1, 0});
  }

  static int count(const std::string& text, std::string_view word) {
    int found = 0;
    for (size_t at = 0; (at = text.find(word, at)) != std::string::npos; ++at) ++found;
    return found;
  }

  void check_with_rows_of_floats_and_of_bytes(const std::vector<BlockFormat>& formats) {
    const Value x = input({n, 600});
    Values results;
    for (const BlockFormat& format : formats) {
      const Value w = matrix(format, 600, 37);
      results.push_back(matmul(x, w));
      results.push_back(matmul(round_to_bytes(x, format.group_size), w));
    }
    const std::string schedules = check(results, {0, 1, 15, 41}, 1e-5);
    EXPECT_EQ(count(schedules, "grouped int"), 2 * formats.size()) << schedules;
    EXPECT_EQ(count(schedules, "to float"), formats.size()) << schedules;

    // The kernel's own decomposition means the same.
    const auto grouped = use_grouped_products(
        graph, {target.core.dot_lhs, target.core.lanes(DType::F32), target.core.vector_registers});
    const std::vector<Tensor> inputs = random_inputs(graph, 1, {{"n", 2}});
    EXPECT_TRUE(agree(interpret(*grouped, inputs), interpret(graph, inputs), 1e-5));
  }
};

TEST_P(BlockWeightsTest, EachFormatWithRowsOfFloatsAndOfBytes) {
  check_with_rows_of_floats_and_of_bytes(kBlockFormats);
}

TEST_P(BlockWeightsTest, SuperblocksAndCodesOfSeveralPlanes) {
  check_with_rows_of_floats_and_of_bytes(kFormatsOfGgml);
}

TEST_P(BlockWeightsTest, RowsAreRoundedInWholeSuperblocks) {
  Values results;
  for (const int64_t depth : {512, 640}) {
    const Value x = round_to_bytes(input({n, depth}), 256);
    for (const BlockFormat& format : {kFormatsOfGgml[0], kFormatsOfGgml[2], kBlockFormats[1]})
      results.push_back(matmul(x, matrix(format, depth, 37)));
  }
  const std::string schedules = check(results, {1, 16, 41}, 1e-5);
  EXPECT_EQ(count(schedules, "grouped int"), 6) << schedules;
  EXPECT_EQ(count(schedules, "to float"), 0) << schedules;
}

TEST_P(BlockWeightsTest, WeightsThatAreAllZero) {
  const BlockWeights parts{
      {4, 32, DType::F16}, bytes({64, 2, 16}, 0), full(graph, {64, 2}, {DType::F16, 0})};
  const Value w = transpose(dequantize_blocks(parts, 64), {1, 0});
  EXPECT_EQ(count(check({matmul(round_to_bytes(input({n, 64}), 32), w)}, {3}), "grouped int"), 1);
}

class BlockWeightsOnHost : public BlockWeightsTest {};

TEST_P(BlockWeightsOnHost, WeightsInSuperblocksKeepTheirBits) {
  const std::array bits_of_each{4.625, 5.625, 6.5625};
  constexpr int64_t kDepth = 512;
  constexpr int64_t kColumns = 64;
  const Value x = input({1, kDepth});
  int64_t before = 0;
  for (int i = 0; const double bits : bits_of_each) {
    const BlockFormat& format = kFormatsOfGgml[i];
    graph.add_output(std::to_string(i++), matmul(round_to_bytes(x, format.group_size),
                                                 matrix(format, kDepth, kColumns)));
    Pipeline pipeline = standard_pipeline(target);
    int64_t held = 0;
    pipeline.lower = [&, lower = pipeline.lower](const Graph& rewritten) {
      loops::Program program = lower(rewritten);
      held = program.weight_bytes;
      return program;
    };
    compile(graph, pipeline);
    EXPECT_EQ(8.0 * (held - before) / (kDepth * kColumns), bits);
    before = held;
  }
}

TEST_P(BlockWeightsOnHost, RowsOfATableMeanWhatTheirFormatSays) {
  const Value position =
      iota(graph, {2, 16, 32}, [](const Index& i) { return 512 * i[0] + 32 * i[1] + i[2]; });
  const auto counting = [&](int64_t count, int first, DType type) {
    return cast(iota(graph, {2, count}, 0) + iota(graph, {2, count}, 1) + first, type);
  };
  const Value codes = cast(position * 7 % 29, DType::U8);
  const BlockFormat& format = kFormatsOfGgml[1];
  const BlockWeights table{
      format,
      pack_planar(format,
                  [&](int64_t first, int64_t size) { return slice(codes, -1, first, size); }),
      counting(16, -3, DType::I8),
      counting(16, 5, DType::I8),
      counting(2, 1, DType::F16),
      counting(2, -9, DType::F16)};
  graph.add_output("", dequantize_blocks(table.taken(dim_value(graph, 1), 0), 512));

  const Tensor row = Compiled(graph, target).call({})[0];
  for (int k = 0; k < 512; ++k) {
    const int scale = (1 + k / 32 - 3) * (1 + k / 256 + 1);
    const int minimum = (1 + k / 32 + 5) * (1 + k / 256 - 9);
    EXPECT_EQ(row.elements<float>()[k], (512 + k) * 7 % 29 * scale + minimum) << k;
  }
}

INSTANTIATE_TEST_SUITE_P(Host, BlockWeightsOnHost, ::testing::Values("host"), target_name);

TEST_P(BlockWeightsTest, LargestProductsDoNotOverflow) {
  adjust_input = [](const Tensor& x) { std::ranges::fill(x.elements<float>(), -127); };
  const Value x = round_to_bytes(input({n, 256}), 256);
  const auto product = [&](int bits) {
    const BlockWeights parts{{bits, 256, DType::F32, Planar},
                             bytes({3, 1, 32 * bits}, 0xff),
                             full(graph, {3, 1}, {DType::F32, 1})};
    return matmul(x, transpose(dequantize_blocks(parts, 256), {1, 0}));
  };
  EXPECT_EQ(count(check(transformed(std::array{4, 5, 6, 8}, product), {5}), "grouped int"), 4);
}

TEST_P(BlockWeightsTest, LargestSuperblocksDoNotOverflow) {
  adjust_input = [](const Tensor& x) { std::ranges::fill(x.elements<float>(), -127); };
  const Value x = round_to_bytes(input({n, 256}), 256);
  const auto product = [&](const BlockFormat& format) {
    const int groups = format.groups_in_superblock;
    const Value least = full(graph, {3, groups}, {DType::I8, INT8_MIN});
    const Value one = full(graph, {3, 1}, {DType::F16, 1});
    BlockWeights parts{format, bytes({3, groups, format.bytes_in_group()}, 0xff), least, {}, one};
    if (format.offset == Offset::Minimum) {
      parts.offsets = least;
      parts.super_offsets = one;
    }
    return matmul(x, transpose(dequantize_blocks(parts, 256), {1, 0}));
  };
  const BlockFormat widest{7, 128, DType::F16, Planar, Offset::None, 0, 2};
  const auto formats = joined(part(kFormatsOfGgml, 0, 4), std::array{widest});
  EXPECT_EQ(count(check(transformed(formats, product), {5}, 1e-6), "grouped int"), 5);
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
