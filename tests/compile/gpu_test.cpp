// What only GPUs have: tiles of each size, tensor cores, and rows that a block shares.
#include <regex>

#include "compile/schedule_test.hpp"
#include "ops/attention/attention.hpp"
#include "ops/attention/paged_attention.hpp"
#include "ops/composites.hpp"
#include "ops/quantized/block_quantization.hpp"
#include "ops/quantized/quantization.hpp"
#include "ops/transposed_convolution.hpp"
#include "ops/weight_gradient.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using enum DType;

/// Without the sizes of their tiles.
std::string kinds_in(const std::string& schedules) {
  return std::regex_replace(schedules, std::regex(R"( \d+x\d+)"), "");
}

int count_of(const std::string& schedules, const std::string& kind) {
  const std::regex line(kind + '\n');
  return std::distance(std::sregex_iterator(schedules.begin(), schedules.end(), line), {});
}

class Gpu : public ScheduleTest {
 protected:
  /// The schedules are then those of CUDA, on whichever device runs them.
  void plan_as_for(const char* name) {
    const Core like = find_target(name).core;
    target.core.shared_bytes = like.shared_bytes;
    target.core.all_shared_bytes = like.all_shared_bytes;
    target.core.multiprocessors = like.multiprocessors;
    target.core.has_warpgroups = like.has_warpgroups;
  }

  /// Queries, keys and values each have their heads' elements last.
  static Value attend(Value queries, Value keys, Value values, bool is_causal = false) {
    Scoring scoring;
    if (is_causal)
      scoring.end_key = unsqueeze(iota(queries.graph(), {queries.dim(2)}, 0), {1}) +
                        dim_value(queries.graph(), keys.dim(2) - queries.dim(2) + 1);
    return attention(queries, keys, values, scoring);
  }

  /// Positions from 0 to `size` - 1, which follow from an input.
  Value positions(const Shape& shape, int64_t size) {
    const Value spread =
        input(shape, I64) * 7919 + reshape(iota(graph, {product(shape)}, 0), shape) * 31;
    return (spread & 0xffff) % size;
  }
};

TEST_P(Gpu, TilesOfEachSize) {
  plan_as_for("sm_80");
  const auto product = [&](int64_t rows, int64_t columns) {
    return matmul(input({rows, 68}), weights({68, columns})) + 1;
  };
  EXPECT_EQ(check({product(1290, 1200), product(700, 600), product(70, 45), product(3, 45)}),
            "matmul 64x64\nmatmul 64x32\nmatmul 16x32\nmatmul 16x32\n");
}

TEST_P(Gpu, HalvesPassThroughARingOfTiles) {
  plan_as_for("cuda");
  target.core.multiprocessors = 2;
  const auto product = [&](int64_t rows, int64_t depth, int64_t columns) {
    return matmul(input({rows, depth}, F16), cast(weights({depth, columns}), F16)) + 1;
  };
  EXPECT_EQ(check({product(250, 328, 250), product(128, 200, 192), product(60, 712, 64),
                   product(130, 64, 24), product(1, 24, 9)}),
            "matmul 128x128 f16\nmatmul 128x96 f16\nmatmul 64x32 f16\nmatmul 64x16 f16\nmatmul "
            "64x16 f16\n");
}

TEST_P(Gpu, TheWidestTilesTakeAllOfAnH100sSharedMemory) {
  if (GetParam() == "cuda" && devices(DeviceKind::Cuda)[0].level != 90) GTEST_SKIP();
  plan_as_for("sm_90");
  target.core.multiprocessors = 2;
  const auto product = [&](int64_t columns) {
    return matmul(input({250, 1480}, F16), cast(weights({1480, columns}), F16)) + 1;
  };
  EXPECT_EQ(check({product(250), product(190)}), "matmul 128x256 f16\nmatmul 128x192 f16\n");
}

TEST_P(Gpu, HalvesAreReadAlongEitherSide) {
  plan_as_for("cuda");
  const auto turned = [&](const Shape& shape) { return transpose(input(shape, BF16), {1, 0}); };
  EXPECT_EQ(kinds_in(check({matmul(input({72, 136}, BF16), input({136, 200}, BF16)),
                            matmul(turned({136, 72}), turned({200, 136})),
                            matmul(turned({n, 72}), input({n, 200}, BF16))},
                           {0, 131})),
            "matmul bf16\nmatmul bf16\nmatmul bf16\n");
}

TEST_P(Gpu, OperandsWithoutWholeChunksArePadded) {
  plan_as_for("cuda");
  const auto convolved = [&](int64_t side, const WindowAxis& along) {
    return convolution(
        input({2, 3, side, side}, F16),
        cast(weights({64, 3, along.size.constant_term(), along.size.constant_term()}), F16),
        Window(2, along), 1);
  };
  EXPECT_EQ(kinds_in(check({convolved(40, {7, 2, 1, 3, 3}), convolved(112, {4, 4, 1, 0, 0}),
                            matmul(input({300, 131}, F16), input({131, 110}, F16))})),
            "map\nmatmul f16\nmap\nmatmul f16\nmap\nmap\nmatmul f16\n");
}

TEST_P(Gpu, ADeepProductWithFewResultsIsSplit) {
  plan_as_for("cuda");
  const Value image = convolution(input({1, 384, 5, 5}, F16), cast(weights({24, 384, 3, 3}), F16),
                                  Window(2, {3, 1, 1, 1, 1}), 1);
  const Value rows = layer_norm(matmul(input({5, 4096}), weights({4096, 40})), {1}, 1e-5);
  EXPECT_EQ(kinds_in(check({image, rows}, {0}, 1e-5)), "matmul f16\nmap\nmatmul\nrows\n");
}

TEST_P(Gpu, BytesGoToTheTensorCores) {
  const auto product = [&](const Sym& rows, int64_t depth, int64_t columns) {
    return integer_matmul(input({rows, depth}, U8), constant(graph, Scalar(U8, 3)),
                          input({depth, columns}, I8), {});
  };
  EXPECT_THAT(check({product(70, 400, 50), product(n, 9, 7)}, {5}), HasSubstr(" int8"));
}

TEST_P(Gpu, HalvesInBlocksAreWidenedOnlyForManyRows) {
  const Value codes = constant(graph, random_tensor(random, U8, {40, 2, 16}));
  const Value scales = folded(cast(weights({40, 2}) / 64, F16));
  const Value matrix =
      transpose(cast(dequantize_blocks({{4, 32, F16}, codes, scales}, 64), F16), {1, 0});
  const auto product = [&](int64_t rows) { return matmul(input({rows, 64}, F16), matrix); };
  EXPECT_EQ(kinds_in(check({product(2), product(70)}, {0}, 1e-3)),
            "map\ngrouped int4 to float\nmatmul f16\n");
}

TEST_P(Gpu, AttentionOnHalves) {
  plan_as_for("cuda");
  const auto heads = [&](int64_t count, const Sym& length, int64_t size) {
    return input({1, count, length, size}, F16);
  };
  const auto of_size = [&](int64_t size) {
    return attend(heads(2, n, size), heads(2, n, size), heads(2, n, size));
  };
  EXPECT_EQ(
      check({of_size(64), of_size(80), of_size(128), of_size(20), of_size(320),
             attend(heads(4, 70, 32), heads(2, 136, 32), heads(2, 136, 32))},
            {1, 150}, 2e-3),
      "attention f16\nattention f16\nattention f16\nattention f16\nattention f16\nattention f16\n");
}

TEST_P(Gpu, AttentionSpelledOutInHalves) {
  const Value all = matmul(input({70, 16}, F16), cast(weights({16, 96}) / 16, F16));
  const auto third = [&](int which) { return slice(all, 1, 32 * which, 32); };
  const Value scores = matmul(third(0) * 0.5, transpose(third(1) * 0.25, {1, 0}));
  EXPECT_THAT(check({matmul(softmax(scores + input({70}, F16), 1), third(2))}, {0}, 5e-3),
              ::testing::EndsWith(" f16\nattention f16\n"));
}

TEST_P(Gpu, DecodingSharesTheKeysAmongBlocks) {
  const auto decoded = [&](DType type) {
    return attend(input({1, 4, 2, 16}, type), input({1, 2, n, 16}, type),
                  input({1, 2, n, 16}, type), true);
  };
  EXPECT_EQ(check({decoded(F32), decoded(BF16)}, {2, 100, 1500}, 1e-2),
            "map\nmap\nattention\nmap\nattention bf16\nmap\n");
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

TEST_P(Gpu, HalvesThatWereWidenedFirstGoThereToo) {
  const Window window(2, {3, 1, 1, 1, 1});
  const Value image = widen(input({2, 16, 8, 8}, F16));
  const Value gradient = widen(input({2, 32, 8, 8}, F16));
  const Value filters = widen(input({32, 16, 3, 3}, F16));
  const std::string schedules =
      kinds_in(check({convolution(image, filters, window, 1),
                      transposed_convolution(gradient, filters, window, 1, {8, 8}),
                      weight_gradient(image, gradient, window, 1)}));
  EXPECT_THAT(schedules, HasSubstr("matmul f16\n"));
  EXPECT_THAT(schedules, ::testing::Not(HasSubstr("matmul\n")));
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

TEST_P(Gpu, LongRowsAreSharedAmongBlocks) {
  EXPECT_EQ(check({arg_extreme(input({2, 40000}), ScalarOp::Max, 1, true)}),
            "block reduction\nwindow\n");
}

TEST_P(Gpu, LongSequencesShareTheirPagesAmongBlocks) {
  constexpr int64_t kPages = 32;
  target.core.multiprocessors = 2;
  const Value list = cast(iota(graph, {kPages}, 0) * 5 % kPages, I32);
  const auto attended = [&](int64_t size, int64_t window) {
    const Value places = constant(graph, tensor_of(I32, {5}, {0, 255, 256, 700, 1023}));
    return paged_attention({0.05F, window},
                           {input({5, 1, 2, size}), input({kPages, 1, size, kPageTokens}, F16),
                            input({kPages, 1, kPageTokens, size}, F16), list, places * 0, places});
  };
  EXPECT_EQ(check({attended(48, INT32_MAX), attended(16, 300), attended(32, 256)}, {0}, 1e-5),
            "paged attention\nmap\npaged attention\nmap\npaged attention\n");
}

TEST_P(Gpu, APagedTokenHasTheSameBitsInAnyBatch) {
  const Value places = input({n}, I32);
  const Value queries = broadcast_to(weights({2, 2, 16}) / 3, {n, 2, 2, 16});
  graph.add_output("y", paged_attention({0.05F, 900},
                                        {queries, weights({7, 2, 16, kPageTokens}) / 3,
                                         weights({7, 2, kPageTokens, 16}) / 3,
                                         cast(iota(graph, {40}, 0) % 7, I32), places * 0, places}));
  Compiled compiled(graph, target);
  const auto last_of = [&](const std::vector<double>& all) {
    const std::vector<double> y =
        elements_of(compiled.call({tensor_of(I32, {std::ssize(all)}, all)})[0]);
    return part(y, y.size() - 64);
  };
  EXPECT_EQ(last_of({1200}), last_of({3, 1279, 600, 1200}));
}

TEST_P(Gpu, LongScansAreSharedAmongBlocks) {
  EXPECT_EQ(check({cumulative(input({17000, 2}, I32), ScalarOp::Max, 0),
                   cumulative(input({n}), ScalarOp::Add, 0)},
                  {0, 1, 2048, 6200}),
            "block scan\nscan\nmap\nblock scan\nblock scan\nmap\n");
}

TEST_P(Gpu, ALongSumInPartsStaysAccurateAndKeepsInfinities) {
  constexpr int64_t kLength = 1 << 20;
  graph.add_output("y", cumulative(input({kLength}), ScalarOp::Add, 0));
  std::vector<double> terms(kLength, 0.1);
  terms[kLength - 5000] = HUGE_VAL;
  terms[kLength - 100] = -HUGE_VAL;
  const std::vector<double> sums =
      elements_of(Compiled(graph, target).call({tensor_of(F32, {kLength}, terms)})[0]);
  for (int64_t i = 0; i < kLength - 5000; ++i) ASSERT_NEAR(sums[i] / (0.1 * (i + 1)), 1, 1e-5) << i;
  EXPECT_EQ(sums[kLength - 5000], HUGE_VAL);
  EXPECT_EQ(sums[kLength - 101], HUGE_VAL);
  EXPECT_TRUE(std::isnan(sums.back()));
}

TEST_P(Gpu, LongSortsAreSharedAmongBlocks) {
  const Value first = input({n}, I8);
  const Value by_two = sort_order({first, input({n})}, 0, n, [](const Exprs& a, const Exprs& b) {
    return where(equal(a[0], b[0]), greater(a[1], b[1]), less(a[0], b[0]));
  });
  const std::string schedules =
      check({by_two, argsort(input({5130, 2}), 0, 50, true), argsort(first, 0, n / 2, false)},
            {0, 1, 1024, 1025, 4500});
  EXPECT_EQ(count_of(schedules, "merge"), 3) << schedules;
}

TEST_P(Gpu, ALongSortWithoutAnOrderStaysInside) {
  const auto always = [](const Exprs& a, const Exprs& b) { return not_equal(a[0], b[0]); };
  graph.add_output("y", sort_order({input({4100})}, 0, 4100, always));
  EXPECT_THAT(elements_of(Compiled(graph, target).call(random_inputs(graph, 1))[0]),
              ::testing::Each(::testing::AllOf(::testing::Ge(0), ::testing::Lt(4100))));
}

TEST_P(Gpu, ManyUpdatesAreSortedAndKeepTheirOrder) {
  using Target = std::vector<GatherIndex>;
  const auto update = [&](const Shape& data, const Shape& updates, std::optional<ScalarOp> op,
                          const std::function<Target(const Index&)>& target) {
    return scatter(input(data, F64), 1 + input(updates, F64) / 77, target, op);
  };
  const std::string schedules = check(
      {update({90}, {n}, std::nullopt, [&](const Index&) { return Target{positions({n}, 90)}; }),
       update(
           {4, 9, 5}, {20, 3, 15}, ScalarOp::Mul,
           [&](const Index& i) { return Target{i[1] + 1, positions({20, 1, 15}, 9), i[2] / 3}; }),
       update({n, 152}, {n, 150, 3}, ScalarOp::Add,
              [&](const Index& i) { return Target{i[0], i[1] + i[2]}; }),
       update({7, 2}, {300, 2}, ScalarOp::Add,
              [&](const Index& i) { return Target{positions({300, 2}, 7), i[1]}; })},
      {0, 1, 1100});
  EXPECT_EQ(count_of(schedules, "sorted scatter"), 4) << schedules;
}

TEST_P(Gpu, FewUpdatesAndThoseThatNeverMeetAreNotSorted) {
  using Target = std::vector<GatherIndex>;
  const auto token = [&](const Index& i) { return Target{positions({n, 1}, 9), i[1]}; };
  EXPECT_EQ(check({scatter(input({9}), input({200}),
                           [&](const Index&) { return Target{positions({200}, 9)}; }),
                   scatter(input({9, 16}), input({n, 16}), token),
                   scatter(input({2005}), input({1000}),
                           [](const Index& i) { return Target{2 * i[0] + 5}; })},
                  {3}),
            "map\nscatter\nmap\nmap\nscatter\nmap\nscatter\n");
}

TEST_P(Gpu, SortedUpdatesChangeTheStateOnlyIfAllIndicesAreGood) {
  const Value places = input({300}, I64);
  const Value counts = scatter(
      input({5}, I32), full(graph, {300}, {I32, 1}),
      [&](const Index&) { return std::vector<GatherIndex>{places}; }, ScalarOp::Add);
  graph.add_output("y", counts * 1);
  graph.add_output("state", counts);
  graph.set_state_count(1);
  Compiled compiled(graph, target);
  // The updates are made in the draft and again in the state, instead of a copy of it.
  EXPECT_EQ(count_of(compiled.schedules(), "sorted scatter"), 2);
  const std::vector inputs{tensor_of(I64, {300}, std::vector<double>(300, 2))};
  EXPECT_EQ(elements_of(compiled.call(inputs)[0])[2], 300);
  for (const int64_t bad : {int64_t{-1}, int64_t{5}, INT64_MAX}) {
    inputs[0].elements<int64_t>()[77] = bad;
    EXPECT_THAT(refusal([&] { compiled.call(inputs); }), HasSubstr("an index is out of range"));
  }
  inputs[0].elements<int64_t>()[77] = 4;
  EXPECT_EQ(elements_of(compiled.call(inputs)[0]), (std::vector<double>{0, 0, 599, 0, 1}));
}

TEST_P(Gpu, LongColumnsAreSharedAmongThreads) {
  EXPECT_EQ(check({sum(input({1024, 200}, F16), {0})}), "window\nwindow\n");
}

TEST_P(Gpu, ProjectionsKeepTheirBiasesInOneMatmul) {
  const Value x = input({70, 32}, F16);
  const auto heads = [&] {
    const Value y = matmul(x, cast(weights({32, 64}) / 32, F16)) + cast(weights({64}) / 8, F16);
    return unsqueeze(move_axis(reshape(y, {70, 2, 32}), 0, 1), {0});
  };
  EXPECT_EQ(kinds_in(check({attend(heads(), heads(), heads())}, {0}, 2e-3)),
            "matmul f16\nattention f16\n");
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
