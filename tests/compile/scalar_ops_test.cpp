// Every scalar operation on every type, at the values where implementations go wrong.
#include <bit>
#include <cmath>

#include "base/narrow_float.hpp"
#include "base/vectors.hpp"
#include "compile/harness.hpp"
#include "graph/builder.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

using enum DType;

std::vector<Scalar> edge_values(DType dtype) {
  const std::vector<double> numbers{0,  -0.0, 1,   -1,   2,     0.5,   -1.5, 2.5,   7,    -7,
                                    31, 64,   200, 1e-6, 1e-40, 65520, 3e9,  -1e19, 1e30, NAN};
  return joined(transformed(numbers, [&](double x) { return Scalar(dtype, x); }),
                std::array{Scalar::lowest(dtype), Scalar::highest(dtype)});
}

/// For results that may differ in their last few places.
double rounding_of(DType dtype) {
  return is_narrow_float(dtype) ? std::ldexp(1, -narrow_float(dtype).mantissa_bits)
         : dtype == F32         ? 1e-6
                                : 1e-15;
}

class ScalarOps : public ::testing::TestWithParam<DType> {};

TEST_P(ScalarOps, MatchTheInterpreterAtTheEdges) {
  const DType dtype = GetParam();
  const std::vector<Scalar> values = edge_values(dtype);
  const int64_t count = values.size();
  const std::vector<Tensor> inputs{Tensor(dtype, {count * count}), Tensor(dtype, {count * count})};
  for (int64_t i = 0; i < count * count; ++i) {
    set_element(inputs[0], i, values[i / count]);
    set_element(inputs[1], i, values[i % count]);
  }

  for (const bool exact : {true, false}) {
    Graph graph;
    const Value a = graph.add_input("a", {dtype, {count * count}});
    const Value b = graph.add_input("b", {dtype, {count * count}});
    for (const ScalarOpInfo& row : all_scalar_ops()) {
      const bool rounds_freely = row.op >= ScalarOp::Pow && row.op <= ScalarOp::Atanh;
      if (row.op >= ScalarOp::Select || row.arity > 2 || !in_domain(dtype, row.domain) ||
          rounds_freely == exact)
        continue;
      const bool divides =
          is_integer(dtype) && (row.op == ScalarOp::Div || row.op == ScalarOp::Rem);
      graph.add_output(std::string(row.name),
                       row.arity == 1 ? compute(row.op, a)
                                      : compute(row.op, a, divides ? where(equal(b, 0), 3, b) : b));
    }
    for (const DType other : all_dtypes()) {
      if (exact) graph.add_output(std::string(long_name(other)), cast(a, other));
    }
    graph.add_output("select", where(less(a, b), a, b));
    // The smallest types compute as wider ones do, which are tried on every target.
    const bool is_small = dtype >= F8E4M3FN;
    std::vector<std::string> targets = is_small ? std::vector{kTargets[1]} : kTargets;
    if (!devices(DeviceKind::Cuda).empty()) targets.emplace_back("cuda");
    for (const std::string& target : targets) {
      EXPECT_TRUE(
          Compiled(graph, target).matches_interpreter(inputs, exact ? 0 : rounding_of(dtype)))
          << target << ": "
          << fmt::to_string(
                 fmt::join(transformed(graph.outputs(), std::mem_fn(&NamedValue::name)), " "));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(EachType, ScalarOps,
                         ::testing::ValuesIn(all_dtypes().begin(), all_dtypes().end()),
                         [](const auto& test) { return std::string(long_name(test.param)); });

/// Floats of every magnitude and both signs.
Tensor floats_all_over(uint32_t step) {
  const Tensor tensor(F32, {(int64_t{1} << 32) / step});
  for (uint32_t bits = 0; uint32_t& element : tensor.elements<uint32_t>()) element = bits += step;
  return tensor;
}

/// Every value of the narrow floats of one byte, every tie between two, and the floats beside them.
Tensor floats_near_ties() {
  constexpr int kFreeBits = 1 + 8 + 4;
  const Tensor tensor(F32, {3 << kFreeBits});
  for (uint32_t i = 0; uint32_t& element : tensor.elements<uint32_t>()) {
    element = (i / 3 << (32 - kFreeBits)) + i % 3 - 1;
    ++i;
  }
  return tensor;
}

TEST(NarrowFloats, ConvertExactlyBothWays) {
  Graph graph;
  const Value x = graph.add_input("x", {F32, {Sym::dim("n")}});
  for (const DType dtype : all_dtypes()) {
    if (!is_narrow_float(dtype)) continue;
    graph.add_output(std::string(short_name(dtype)), cast(cast(x, dtype), F32));
  }
  Compiled compiled(graph, "host");
  EXPECT_TRUE(compiled.matches_interpreter({floats_all_over(8191)}, 0));
  EXPECT_TRUE(compiled.matches_interpreter({floats_near_ties()}, 0));
}

TEST(VectorMath, StaysWithinItsStatedBounds) {
  const Tensor floats = floats_all_over(8191);
  for (const auto& [op, most_ulps] :
       {std::pair(ScalarOp::Exp, 2), {ScalarOp::Log, 2}, {ScalarOp::Tanh, 8}, {ScalarOp::Erf, 3}}) {
    Graph graph;
    graph.add_output("y", compute(op, graph.add_input("x", {F32, {floats.size()}})));
    for (const std::string& target : kTargets) {
      const Tensor results = Compiled(graph, target).call({floats})[0];
      const std::span<float> x = floats.elements<float>();
      const std::span<float> y = results.elements<float>();
      int64_t worst = 0;
      for (size_t i = 0; i < x.size(); ++i) {
        const auto exact = static_cast<float>(info(op).on_floats(x[i], 0, 0));
        if (std::isnan(exact) && std::isnan(y[i])) continue;
        worst = std::max(
            worst, std::abs(int64_t{std::bit_cast<int32_t>(exact)} - std::bit_cast<int32_t>(y[i])));
      }
      EXPECT_LE(worst, most_ulps) << info(op).name << " for " << target;
    }
  }
}

}  // namespace
}  // namespace ingot::test
