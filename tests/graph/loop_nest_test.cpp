#include "ops/nest/loop_nest.hpp"

#include "base/vectors.hpp"
#include "graph/printer.hpp"
#include "graph/static_values.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using enum DType;

/// An operand of a random nest, whose padding is zeros.
struct Operand {
  Index index;
  std::vector<int64_t> shape;
  std::vector<double> elements;

  /// Null in the padding.
  double* at(const Bindings& point) {
    int64_t offset = 0;
    for (size_t axis = 0; const Sym& x : substitute(index, point)) {
      if (x.constant_term() < 0 || x.constant_term() >= shape[axis]) return nullptr;
      offset = offset * shape[axis++] + x.constant_term();
    }
    return &elements[offset];
  }
};

Operand random_operand(std::mt19937& random, const LoopNest& nest, Index counters, bool has_windows,
                       bool has_padding) {
  Operand x;
  std::ranges::shuffle(counters, random);
  for (size_t i = 0; i < counters.size(); ++i) {
    Sym position = counters[i];
    if (has_windows && i + 1 < counters.size() && random() % 2) {
      position *= 1 + random() % 2;
      position += counters[++i] * (1 + random() % 2);
    }
    const auto margin = [&]() -> int64_t {
      return random() % 3 ? 0 : has_padding ? -1 : random() % 3;
    };
    x.index.push_back(position + margin());
    x.shape.push_back(
        std::max<int64_t>(nest.bounds_of(x.index.back())->second.constant_term() + margin(), 0) +
        1);
  }
  x.elements = elements_of(random_tensor(random, F32, x.shape));
  return x;
}

TEST(LoopNest, GivesWhatTheLoopsGive) {
  int convolutions = 0;
  for (unsigned seed = 0; seed < seed_count(1000); ++seed) {
    std::mt19937 random(seed);
    Graph graph;
    Shape extents(1 + random() % 6);
    for (Sym& extent : extents) extent = 1 + random() % 3;
    const LoopNest nest(graph, extents);
    // Each loop leaves out one of the three operands, or none.
    std::array<Index, 4> counters;
    for (const Sym& counter : nest.counters()) {
      for (unsigned i = 0, left_out = random() % 4; i < 3; ++i) {
        if (i != left_out) counters[i].push_back(counter);
      }
    }
    const bool has_padding = random() % 2;
    Operand a = random_operand(random, nest, counters[0], true, has_padding);
    Operand b = random_operand(random, nest, counters[1], false, false);
    Operand c = random_operand(random, nest, counters[2], seed % 8 == 0, false);
    const auto value = [&](const Operand& x) {
      return constant(graph, tensor_of(F32, x.shape, x.elements));
    };
    const auto op = std::array<std::optional<ScalarOp>, 5>{
        ScalarOp::Add, ScalarOp::Add, ScalarOp::Add, ScalarOp::Max, std::nullopt}[seed % 5];
    const Value result =
        nest.write(value(c), c.index,
                   nest.read(value(a), a.index, Scalar(F32, 0)) * nest.read(value(b), b.index), op);

    for (int64_t i = 0; i < product(extents).constant_term(); ++i) {
      const Bindings point = bind_all(nest.counters(), delinearize(i, extents));
      const double term = (a.at(point) ? *a.at(point) : 0) * *b.at(point);
      double& element = *c.at(point);
      element = !op ? term : op == ScalarOp::Add ? element + term : std::max(element, term);
    }
    ASSERT_EQ(elements_of(StaticValues().tensor(result).value()), c.elements) << seed;
    graph.add_output("c", result);
    convolutions += print(graph).find("convolution") != std::string::npos;
  }
  EXPECT_GT(convolutions, 10);
}

TEST(LoopNest, FindsAPaddedConvolutionWithAnyBatch) {
  Graph graph;
  const Sym batch = Sym::dim("batch");
  const LoopNest nest(graph, {batch, 4, 4, 6, 3, 3, 5});
  const Index& i = nest.counters();
  const Value image = pad(graph.add_input("x", {F32, {batch, 8, 8, 5}}), {0, 1, 1, 0}, {0, 1, 1, 0},
                          Scalar(F32, 0));
  const Value terms =
      nest.read(graph.add_input("w", {F32, {3, 3, 5, 6}}), {i[4], i[5], i[6], i[3]}) *
      nest.read(image, {i[0], 2 * i[1] + i[4], 2 * i[2] + i[5], i[6]});
  graph.add_output("y", nest.write(full(graph, {batch, 4, 4, 6}, {F32, 0}), part(i, 0, 4), terms,
                                   ScalarOp::Add));
  EXPECT_THAT(print(graph), HasSubstr("convolution(3 taps stride 2 dilation 1 pads 1 0, 3 taps"));
  EXPECT_THAT(print(graph), Not(HasSubstr("add")));
}

}  // namespace
}  // namespace ingot::test
