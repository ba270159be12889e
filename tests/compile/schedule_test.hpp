// A fixture that builds a graph, and checks it on the target that is the test's parameter.
#pragma once

#include <gmock/gmock.h>

#include "base/c_text.hpp"
#include "base/vectors.hpp"
#include "compile/harness.hpp"
#include "graph/builder.hpp"
#include "ingot/device.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"

namespace ingot::test {

inline std::string target_name(const ::testing::TestParamInfo<std::string>& info) {
  return c_name(info.param);
}

class ScheduleTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "cuda" && devices(DeviceKind::Cuda).empty())
      GTEST_SKIP() << why_no_device(DeviceKind::Cuda);
  }

  Value input(const Shape& shape, DType dtype = DType::F32) {
    return graph.add_input(std::to_string(graph.inputs().size()), {dtype, shape});
  }
  Value weights(std::vector<int64_t> shape) {
    return constant(graph, random_tensor(random, DType::F32, std::move(shape)));
  }

  /// Also checks that the bits don't depend on the count of threads. Returns the steps' schedules.
  std::string check(const Values& results, const std::vector<int64_t>& sizes_of_n = {0},
                    double tolerance = 0) {
    for (const Value& result : results)
      graph.add_output(std::to_string(graph.outputs().size()), result);
    Compiled compiled(graph, target);
    for (const int64_t size : sizes_of_n) {
      const std::vector<Tensor> inputs = random_inputs(graph, 1, {{"n", size}});
      std::ranges::for_each(inputs, adjust_input);
      const std::vector<Tensor> outputs = compiled.call(inputs, 3);
      EXPECT_TRUE(agree(outputs, interpret(graph, inputs), tolerance)) << "n = " << size;
      EXPECT_TRUE(agree(compiled.call(inputs, 1), outputs)) << "n = " << size;
    }
    return compiled.schedules();
  }

  Target target = find_targets(GetParam())[0];
  std::function<void(const Tensor&)> adjust_input = [](const Tensor&) {};
  std::mt19937 random{1};
  Graph graph;
  Sym n = Sym::dim("n");
};

}  // namespace ingot::test
