#include <gmock/gmock.h>

#include "graph/builder.hpp"
#include "graph/eval/interpreter.hpp"
#include "graph/printer.hpp"
#include "graph/static_values.hpp"
#include "ops/composites.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using enum DType;

class Builder : public ::testing::Test {
 protected:
  Value numbers(std::vector<int64_t> shape, const std::vector<double>& elements,
                DType dtype = F32) {
    return constant(graph, tensor_of(dtype, std::move(shape), elements));
  }
  std::vector<double> computed(Value x) { return elements_of(StaticValues().tensor(x).value()); }

  Graph graph;
  Value matrix = numbers({2, 3}, {1, 2, 3, 4, 5, 6});
  Sym n = Sym::dim("n");
};

TEST_F(Builder, MovesElements) {
  EXPECT_THAT(computed(transpose(matrix, {1, 0})), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(computed(slice(reshape(matrix, {3, 2}), 0, 2, 2, -2)), ElementsAre(5, 6, 1, 2));
  EXPECT_THAT(computed(pad(matrix, {0, 1}, {-1, 0}, {F32, 9})), ElementsAre(9, 1, 2, 3));
  EXPECT_THAT(computed(concat({matrix, numbers({2, 1}, {7, 8})}, -1)),
              ElementsAre(1, 2, 3, 7, 4, 5, 6, 8));
  EXPECT_THAT(computed(take(matrix, numbers({2}, {2, 0}, I32), 1)), ElementsAre(3, 1, 6, 4));
}

TEST_F(Builder, ReducesAndMultiplies) {
  EXPECT_THAT(computed(matrix * numbers({3}, {1, 0, -1}) + 1), ElementsAre(2, 1, -2, 5, 1, -5));
  EXPECT_THAT(computed(mean(matrix, {0})), ElementsAre(2.5, 3.5, 4.5));
  EXPECT_THAT(computed(matmul(matrix, transpose(matrix, {1, 0}))), ElementsAre(14, 32, 32, 77));
  const Value ties = numbers({4}, {7, 1, 7, 1});
  EXPECT_THAT(computed(arg_extreme(ties, ScalarOp::Max, 0, false)), ElementsAre(0));
  EXPECT_THAT(computed(arg_extreme(ties, ScalarOp::Min, 0, true)), ElementsAre(3));
}

TEST_F(Builder, ConvolvesWithPaddingStridesAndGroups) {
  const Value image = reshape(matrix, {1, 2, 3});
  const Value weights = numbers({2, 1, 2}, {1, 10, 100, 1000});
  const Value result = convolution(image, weights, {{.size = 2, .stride = 2, .pad_before = 1}}, 2);
  EXPECT_THAT(computed(result), ElementsAre(10, 32, 4000, 6500));
}

TEST_F(Builder, ViewsComposeAndEqualNodesAreShared) {
  const Value x = graph.add_input("x", {F32, {n, 12, 32}});
  EXPECT_EQ(reshape(reshape(x, {n, 384}), x.shape()), x);
  EXPECT_EQ(transpose(transpose(x, {2, 0, 1}), {1, 2, 0}), x);
  EXPECT_EQ(exp(x) + 1, exp(x) + 1);
}

TEST_F(Builder, SizesThatCanNeverMatchAreRefusedAtOnce) {
  EXPECT_EQ(refusal([&] { matrix + numbers({2}, {1, 2}); }),
            "the shapes [2,3] and [2] don't broadcast");
  EXPECT_EQ(refusal([&] { reshape(matrix, {4}); }), "can't reshape [2,3] to [4]");
  EXPECT_THAT(refusal([&] { full(graph, {1 << 30, 1 << 30}, {F32, 0}); }), HasSubstr("2^40"));
}

TEST_F(Builder, SizesThatMayMatchAreCheckedOnEachCall) {
  const Value x = graph.add_input("x", {F32, {n}});
  graph.set_origin(std::make_shared<Origin>(Origin{"sum", "Add"}));
  graph.add_output("y", x + matrix);
  EXPECT_EQ(interpret(graph, std::array{Tensor(F32, {3})})[0].shape(),
            (std::vector<int64_t>{2, 3}));
  EXPECT_EQ(refusal([&] { interpret(graph, std::array{Tensor(F32, {4})}); }),
            "node 'sum' (Add): the shapes [n] and [2,3] don't broadcast");
}

TEST_F(Builder, TheVerifierRejectsAnIllTypedNode) {
  EXPECT_THROW(graph.add(prim::Contract{0, 1}, {matrix, matrix}), InternalError);
  EXPECT_THROW(graph.add(prim::View{{2}, {0}}, {matrix}), InternalError);
  EXPECT_THROW(graph.add(prim::Iota{{2}, Sym::index("stray", 5)}, {}), InternalError);
}

TEST_F(Builder, ArithmeticOnShapesIsSymbolic) {
  const Value shape = shape_value(graph, {n, 384});
  const Value heads =
      concat({take(shape, numbers({1}, {0}, I64), 0), slice(shape, 0, 1, 1) / 32}, 0);
  StaticValues& known = graph.statics();
  EXPECT_EQ(known.integers(where(equal(heads, -1), 1, heads * 2)), (Shape{n * 2, 24}));
  EXPECT_EQ(known.integers(reduce(shape, ScalarOp::Mul, {0})), Shape{n * 384});
  EXPECT_EQ(known.integers(less(shape, 5)), (Shape{min(max(5 - n, 0), 1), 0}));
  EXPECT_EQ(known.integers(graph.add_input("x", {I64, {2}})), std::nullopt);
}

TEST_F(Builder, PrintsOneLiveNodeALine) {
  const Value x = graph.add_input("x", {F32, {n, 2}});
  graph.add_output("y", map(transpose(x, {1, 0}), [](Expr e) { return maximum(e, 0); }));
  EXPECT_EQ(print(graph),
            "%1: f32[n,2] = input 'x'\n"
            "%2: f32[2,n] = view %1[i1, i0]\n"
            "%3: f32[2,n] = map %2 {$2 = max.f32($0, 0); $2}\n"
            "output 'y' = %3\n");
}

}  // namespace
}  // namespace ingot::test
