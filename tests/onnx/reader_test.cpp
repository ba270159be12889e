#include "graph/eval/interpreter.hpp"
#include "onnx/writer.hpp"
#include "support/tensors.hpp"

namespace ingot::onnx {
namespace {

using test::is_refused;

using testing::ElementsAre;

std::vector<float> result_of(const std::string& model) {
  const Tensor y = interpret(*import_bytes(model), {})[0];
  return {y.elements<float>().begin(), y.elements<float>().end()};
}

bool is_recognized(const std::string& bytes) {
  return looks_like_model(std::as_bytes(std::span(bytes)));
}

TEST(Reader, TakesRepeatedFieldsPackedOrNot) {
  Message tensor = Message().integer(1, 1).packed(1, {2, 2}).integer(2, 1).text(8, "y");
  tensor.real(4, 1).text(4, raw_floats({2, 3})).real(4, 4);
  EXPECT_THAT(result_of(GraphWriter().initializer(tensor).model()), ElementsAre(1, 2, 3, 4));
}

TEST(Reader, SkipsUnknownFieldsAndWrongWireTypes) {
  Message tensor = Message().integer(2, 1).text(8, "y").real(4, 5);
  tensor.text(900, "later").real(1, 2).integer(9, 3);
  EXPECT_THAT(result_of(GraphWriter().initializer(tensor).model()), ElementsAre(5));
}

TEST(Reader, InfersTheTypeOfAnAttributeInAnOldFile) {
  GraphWriter graph;
  graph.floats("x", {1}, {-4})
      .node("LeakyRelu", {"x"}, "y", {Message().text(1, "alpha").real(2, 2)});
  EXPECT_THAT(result_of(graph.model(1)), ElementsAre(-8));
}

TEST(Reader, CopiesRawDataOnlyWhenItIsMisaligned) {
  const std::string model = GraphWriter().floats("y", {2}, {1, 2}).model();
  int shared = 0;
  for (size_t shift = 0; shift < sizeof(float); ++shift) {
    const auto buffer = std::make_shared<std::string>(std::string(shift, ' ') + model);
    const auto graph = import_model(std::as_bytes(std::span(*buffer)).subspan(shift), buffer, {});
    const Tensor& y = graph->outputs()[0].value.node().as<prim::Constant>()->tensor;
    EXPECT_THAT(y.elements<float>()[1], 2);
    shared += y.data() == buffer->data() + buffer->find(raw_floats({1, 2}));
  }
  EXPECT_EQ(shared, 1);
}

TEST(Reader, RefusesDeepNesting) {
  GraphWriter graph;
  for (int depth = 0; depth < 200; ++depth) {
    const Message branch = Message().text(1, "then_branch").message(6, graph.graph());
    graph = GraphWriter().node("If", {"c"}, "y", {branch});
  }
  EXPECT_THAT([&] { import_bytes(graph.model()); }, is_refused("nested more than 64 deep"));
}

TEST(Reader, SortsALongChainThatIsWrittenBackwards) {
  constexpr int kLength = 100'000;
  GraphWriter graph;
  graph.floats("0", {1}, {3}).node("Neg", {std::to_string(kLength)}, "y");
  for (int i = kLength; i > 0; --i) {
    graph.node("Identity", {std::to_string(i - 1)}, std::to_string(i));
  }
  EXPECT_THAT(result_of(graph.model()), ElementsAre(-3));
}

TEST(Reader, RecognizesTheStartOfAModel) {
  EXPECT_TRUE(is_recognized(GraphWriter().model().substr(0, 3)));
  EXPECT_TRUE(is_recognized(Message().text(2, "producer").integer(1, 8).bytes()));
  for (const char* other : {"", "\177ELF", "PK\3\4", "\223NUMPY", "{\"a\": 1}", "version https:"}) {
    EXPECT_FALSE(is_recognized(other)) << other;
  }
}

}  // namespace
}  // namespace ingot::onnx
