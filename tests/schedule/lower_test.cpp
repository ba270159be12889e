// What is fused, and how memory is planned. tests/compile checks the numbers.
#include "lower/lower.hpp"

#include <gmock/gmock.h>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "loops/memory_plan.hpp"
#include "ops/composites.hpp"
#include "rewrite/passes.hpp"
#include "schedule/cpu/tile.hpp"
#include "support/random_graph.hpp"

namespace ingot::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using enum DType;

const auto kMatmul = ::testing::StartsWith("matmul");

constexpr Core kAvx2{32, 16, 512 << 10};
constexpr Core kAvx512{64, 32, 1 << 20};

loops::Program lowered(const Graph& graph, const Core& target = kAvx2) {
  const auto packed = pack_operands(
      *inline_composites(graph), [&](const Node& node, const Sym& rows, const Sym& columns) {
        return Panel{schedule::choose_panel_width(target, node, rows, columns)};
      });
  return lower::to_program(*fold_constants(*packed), target);
}

class Lowering : public ::testing::Test {
 protected:
  Value weights(std::vector<int64_t> shape) {
    return constant(graph, random_tensor(random, F32, std::move(shape)));
  }

  std::vector<std::string> schedules(Value result, const Core& target = kAvx2) {
    graph.add_output("y", result);
    program = lowered(graph, target);
    return transformed(program.steps, std::mem_fn(&loops::Program::Step::schedule));
  }

  std::mt19937 random{1};
  Graph graph;
  loops::Program program;
  Value rows = graph.add_input("rows", {F32, {Sym::dim("n"), 64}});
  Value image = graph.add_input("image", {F32, {1, 32, 12, 12}});
  Window same_size = Window(2, {.size = 3, .pad_before = 1, .pad_after = 1});
};

TEST_F(Lowering, BiasActivationAndResidualJoinTheMatmul) {
  EXPECT_THAT(schedules(tanh(matmul(rows, weights({64, 64})) + weights({64})) + rows),
              ElementsAre(kMatmul));
  EXPECT_EQ(program.arena_bytes, 0);
}

TEST_F(Lowering, WiderRegistersGetLargerTiles) {
  graph.add_output("y", matmul(rows, weights({64, 96})));
  const auto area = [&](const Core& core) {
    const std::string name = lowered(graph, core).steps.at(0).schedule;
    return std::stoi(name.substr(name.find(' '))) * std::stoi(name.substr(name.find('x') + 1));
  };
  EXPECT_GT(area(kAvx512), 2 * area(kAvx2));
}

TEST_F(Lowering, ASoftmaxOfANormIsOneKernel) {
  EXPECT_THAT(schedules(softmax(layer_norm(rows, {1}, 1e-5) * weights({64}), 1)),
              ElementsAre("rows"));
  EXPECT_EQ(program.arena_bytes, 0);
}

TEST_F(Lowering, AWidenedInputIsNotCopied) {
  const Value x = cast(graph.add_input("narrow", {BF16, {64, 64}}), F32);
  EXPECT_THAT(schedules(x + transpose(x, {1, 0})), ElementsAre("transposition"));
  EXPECT_EQ(program.arena_bytes, 0);
}

TEST_F(Lowering, ChannelsStayInnermostBetweenConvolutions) {
  Value x = maximum(convolution(image, weights({32, 32, 1, 1}), Window(2, {1}), 1), 0);
  x = maximum(convolution(x, weights({32, 1, 3, 3}), same_size, 32), 0);
  x = convolution(x, weights({16, 32, 1, 1}), Window(2, {1}), 1);
  EXPECT_THAT(schedules(x), ElementsAre(kMatmul, "depthwise", kMatmul));
  EXPECT_THAT(print(program.kernels[1]), Not(HasSubstr("pack")));
}

TEST_F(Lowering, PartsAreComputedInsideTheirConcatenation) {
  const Value joined =
      concat({matmul(rows, weights({64, 16})), exp(matmul(rows, weights({64, 32})))}, 1);
  EXPECT_THAT(schedules(joined), ElementsAre(kMatmul, kMatmul));
}

TEST_F(Lowering, EqualLayersShareAKernelAndTwoBuffers) {
  Value x = rows;
  for (int layer = 0; layer < 10; ++layer) x = tanh(matmul(x, weights({64, 64})));
  EXPECT_EQ(schedules(x).size(), 10);
  EXPECT_EQ(program.kernels.size(), 1);
  EXPECT_EQ(program.arena_bytes, Sym::dim("n") * 64 * 4 * 2);
}

TEST(RandomLowering, GivesTheSameProgramTwice) {
  for (unsigned seed = 0; seed < seed_count(40); ++seed) {
    ASSERT_EQ(print(lowered(*random_graph(seed))), print(lowered(*random_graph(seed)))) << seed;
  }
}

TEST(MemoryPlan, AnImageAtEachResolutionSharesTwoSlots) {
  const Sym h = Sym::dim("h");
  const Sym w = Sym::dim("w");
  const auto buffers = transformed(sequence(0, 6), [&](int step) {
    const int stride = 1 << step;
    return loops::Lifetime{ceil_div(h, stride) * ceil_div(w, stride) * 64 * stride, step, step + 1};
  });
  EXPECT_EQ(evaluate(loops::plan_memory(buffers).total_bytes, [](const Atom&) { return 256; }),
            256 * 256 * (64 + 32));
}

TEST(MemoryPlan, BuffersThatLiveTogetherNeverOverlap) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    const Sym n = Sym::dim("n");
    const auto buffers = transformed(sequence(0, 20), [&](int) {
      const int first = random() % 20;
      const Sym bytes =
          Shape{1, n, n * n, n / 2 + 3}[seed % 2 * (random() % 4)] * (1 + random() % 100);
      return loops::Lifetime{bytes, first, first + static_cast<int>(random() % 5)};
    });
    const loops::MemoryPlan plan =
        seed % 4 < 2 ? loops::plan_memory(buffers)
                     : loops::plan_memory_tightly(buffers, loops::kBufferAlignment);
    for (const int64_t size : {0, 1, 7, 300}) {
      const auto at = [&](const Sym& x) { return evaluate(x, [&](const Atom&) { return size; }); };
      for (size_t i = 0; i < buffers.size(); ++i) {
        const int64_t end = at(plan.offsets[i] + buffers[i].bytes);
        ASSERT_LE(end, at(plan.total_bytes));
        ASSERT_EQ(at(plan.offsets[i]) % loops::kBufferAlignment, 0);
        for (size_t j = 0; j < i; ++j) {
          const bool together = buffers[i].first_step <= buffers[j].last_step &&
                                buffers[j].first_step <= buffers[i].last_step;
          const bool apart = end <= at(plan.offsets[j]) ||
                             at(plan.offsets[j] + buffers[j].bytes) <= at(plan.offsets[i]);
          ASSERT_TRUE(!together || apart) << seed;
        }
      }
    }
  }
}

}  // namespace
}  // namespace ingot::test
