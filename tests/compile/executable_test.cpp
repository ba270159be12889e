// The life of a compiled model in C++, which is the same on both back ends.
#include "compile/schedule_test.hpp"
#include "ingot/error.hpp"

namespace ingot::test {
namespace {

class Executables : public ScheduleTest {};

TEST_P(Executables, KeepOneModuleUntilForcedAndOldFunctionsWorkOn) {
  graph.add_output("y", input({n}) * 2);
  const std::vector<Tensor> inputs = random_inputs(graph, 1, {{"n", 5}});
  const Executable executable = compile(graph, target, {});

  const Executable::Function old = executable["main"];
  const Module* first = executable.jit().get();
  EXPECT_EQ(executable.jit().get(), first);
  EXPECT_NE(executable.jit(/*force_recompile=*/true).get(), first);
  EXPECT_TRUE(agree(old(inputs), interpret(graph, inputs)));
  EXPECT_TRUE(agree(executable["main"](inputs), interpret(graph, inputs)));
  EXPECT_THROW(executable["missing"], UserError);
}

INSTANTIATE_TEST_SUITE_P(EachBackEnd, Executables, ::testing::Values("llvm", "c"));

}  // namespace
}  // namespace ingot::test
