#include "support/random_graph.hpp"

#include "base/c_text.hpp"
#include "base/vectors.hpp"
#include "compile/harness.hpp"
#include "graph/printer.hpp"

namespace ingot::test {
namespace {

/// Those from "c" on take a C compiler, which is slower.
const std::vector<std::string> kEveryTarget =
    joined(kTargets, kSmallTargets, std::array{"opencl", "cuda"});

class RandomGraphs : public ::testing::TestWithParam<int> {};

TEST_P(RandomGraphs, MatchTheInterpreter) {
  const bool is_cuda = kEveryTarget[GetParam()] == "cuda";
  if (is_cuda && devices(DeviceKind::Cuda).empty()) GTEST_SKIP() << why_no_device(DeviceKind::Cuda);
  const unsigned count = seed_count(is_cuda                         ? 100
                                    : GetParam() >= kTargets.size() ? 15
                                    : kTargets[GetParam()] == "c"   ? 30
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

INSTANTIATE_TEST_SUITE_P(EachTarget, RandomGraphs, ::testing::Range<int>(0, kEveryTarget.size()),
                         [](const auto& test) { return c_name(kEveryTarget[test.param]); });

}  // namespace
}  // namespace ingot::test
