#include "support/random_graph.hpp"

#include "base/vectors.hpp"
#include "compile/harness.hpp"
#include "graph/printer.hpp"

namespace ingot::test {
namespace {

/// Those from "c" on take a C compiler, which is slower.
const std::vector<std::string> kEveryTarget = joined(kTargets, kSmallTargets, std::array{"opencl"});

class RandomGraphs : public ::testing::TestWithParam<int> {};

TEST_P(RandomGraphs, MatchTheInterpreter) {
  const unsigned count = seed_count(GetParam() >= kTargets.size() ? 15
                                    : kTargets[GetParam()] == "c" ? 30
                                                                  : 150);
  for (unsigned seed = GetParam() * count; seed < (GetParam() + 1) * count; ++seed) {
    SCOPED_TRACE(seed);
    const auto graph = random_graph(seed);
    CompileOptions options;
    if (seed % 10 == 1) options.disabled_passes.emplace_back("pack-operands");
    if (seed % 10 == 2) options.disabled_passes.emplace_back("fold-constants");
    Compiled compiled(*graph, kEveryTarget[GetParam()], options);
    for (unsigned run = 0; run < 3; ++run) {
      EXPECT_TRUE(compiled.matches_interpreter(random_inputs(*graph, seed * 3 + run), 1e-5))
          << print(*graph);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(EachTarget, RandomGraphs, ::testing::Range<int>(0, kEveryTarget.size()));

}  // namespace
}  // namespace ingot::test
