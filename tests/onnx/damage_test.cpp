// A damaged model gives a UserError or a graph, and such a graph stays inside its tensors.
#include <random>

#include "base/vectors.hpp"
#include "graph/eval/interpreter.hpp"
#include "onnx/writer.hpp"
#include "support/tensors.hpp"

namespace ingot::onnx {
namespace {

using test::is_refused;

/// Makes each number in a model, given the one that the sound model has.
using Numbers = std::function<int64_t(int64_t)>;

std::string sample_model(const Numbers& number = std::identity()) {
  const auto list = [&](const std::vector<int64_t>& values) { return transformed(values, number); };
  const auto ints = [&](const std::string& name, const std::vector<int64_t>& values) {
    return ints_attribute(name, list(values));
  };
  const auto one = [&](const std::string& name, int64_t x) {
    return int_attribute(name, number(x));
  };
  return GraphWriter()
      .input("x", list({-1, 2, 4, -1}))
      .floats("k", {2, 1, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8})
      .floats("scales", {4}, {1, 1, 1.5, 2})
      .integers("pads", list({0, 0, 1, 1, 0, 0, 1, -1}))
      .integers("starts", list({-1, 1}))
      .integers("ends", list({0, 9}))
      .integers("axes", list({2, 3}))
      .integers("steps", list({-1, 2}))
      .integers("shape", list({0, 2, -1}))
      .integers("counts", list({1, 2, 1}))
      .integers("picks", list({-1, 0}))
      .node("Pad", {"x", "pads"}, "a", {text_attribute("mode", "reflect")})
      .node("Conv", {"a", "k"}, "b",
            {one("group", 2), ints("strides", {2, 1}), ints("dilations", {1, 2})})
      .node("ConvTranspose", {"b", "k"}, "c",
            {one("group", 2), ints("strides", {2, 3}), ints("pads", {0, 1, 0, 0})})
      .node("AveragePool", {"c"}, "d",
            {ints("kernel_shape", {2, 3}), ints("strides", {2, 2}), one("ceil_mode", 1)})
      .node("Resize", {"d", "", "scales"}, "e", {text_attribute("mode", "linear")})
      .node("Slice", {"e", "starts", "ends", "axes", "steps"}, "f")
      .node("LRN", {"f"}, "g", {one("size", 3)})
      .node("Reshape", {"g", "shape"}, "h")
      .node("Tile", {"h", "counts"}, "i")
      .node("Gather", {"i", "picks"}, "j", {one("axis", 1)})
      .node("Transpose", {"j"}, "l", {ints("perm", {0, 2, 1})})
      .node("Einsum", {"j", "l"}, "m", {text_attribute("equation", "...ij,...jk")})
      .node("Softmax", {"m"}, "y", {one("axis", -1)})
      .model();
}

/// Whether the model imports and runs. Anything thrown but a UserError fails the test.
bool runs(const std::string& model) {
  constexpr int64_t kOpenSize = 4;
  constexpr int64_t kMaxElementsToRun = 10'000;
  const auto size_of = [](const Sym& size) {
    return evaluate(size, [](const Atom&) { return kOpenSize; });
  };
  try {
    const auto graph = import_bytes(model);
    for (const Node& node : graph->nodes()) {
      double elements = 1;
      for (const Sym& size : node.types[0].shape) elements *= std::max<int64_t>(size_of(size), 1);
      if (elements > kMaxElementsToRun) return false;
    }
    interpret(*graph, transformed(graph->inputs(), [&](const NamedValue& input) {
      return Tensor(input.value.dtype(), transformed(input.value.shape(), size_of));
    }));
    return true;
  } catch (const UserError&) {
    return false;
  }
}

TEST(Damage, TheSoundModelRuns) { EXPECT_TRUE(runs(sample_model())); }

TEST(Damage, EveryTruncationIsRefused) {
  const std::string model = sample_model();
  for (size_t size = 0; size < model.size(); ++size) {
    EXPECT_THAT([&] { import_bytes(model.substr(0, size)); }, is_refused("truncated")) << size;
  }
}

TEST(Damage, ChangedBytes) {
  constexpr int kTrials = 600;
  const std::string model = sample_model();
  std::mt19937 random(1);
  int survivors = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string damaged = model;
    char& byte = damaged[random() % damaged.size()];
    byte = static_cast<char>(trial % 2 == 0 ? random() : byte ^ (1 << random() % 8));
    EXPECT_NO_THROW(survivors += runs(damaged)) << "trial " << trial;
  }
  EXPECT_GT(survivors, 0);
  EXPECT_LT(survivors, kTrials / 2);
}

TEST(Damage, ExtremeNumbers) {
  int count = 0;
  sample_model([&](int64_t sound) { return ++count, sound; });
  const std::vector<int64_t> extremes{INT64_MIN, INT32_MIN,        -7,       -1, 0, 1, 7,
                                      INT32_MAX, int64_t{1} << 40, INT64_MAX};
  for (int changed = 0; changed < count; ++changed) {
    for (const int64_t extreme : extremes) {
      int position = 0;
      const std::string model =
          sample_model([&](int64_t sound) { return position++ == changed ? extreme : sound; });
      EXPECT_NO_THROW(runs(model)) << "number " << changed << " as " << extreme;
    }
  }
}

}  // namespace
}  // namespace ingot::onnx
