// Reproducible results have the same bits on every target, and in any batch.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "compile/harness.hpp"
#include "graph/builder.hpp"
#include "graph/printer.hpp"
#include "ops/composites.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

Target reproducible_target(const std::string& name) {
  Target target = reproducible(find_target(name == "windows" ? "x86-64-v3" : name));
  if (name == "windows") target.machine.system = System::Windows;
  return target;
}

const std::vector<std::string> kQuickTargets{"x86-64-v3", "x86-64-v4", "host", "aarch64"};
const std::vector<std::string> kReproducibleTargets =
    joined(kQuickTargets, std::array{"windows", "c"});

/// Unlike the usual inputs, their sums depend on the order.
std::vector<Tensor> inexact_inputs(const Graph& graph, unsigned seed, const DimValues& dims = {}) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> factor(0.25, 1);
  const std::vector<Tensor> inputs = random_inputs(graph, seed, dims);
  for (const Tensor& x : inputs) {
    for (int64_t i = 0; is_float(x.dtype()) && i < x.size(); ++i)
      set_element(x, i, Scalar(x.dtype(), get_element(x, i).to_double() * factor(random)));
  }
  return inputs;
}

/// The bits of each output, with one pattern for all NaNs, or else those of the error.
std::vector<std::vector<uint64_t>> bits_from(Compiled& compiled, const std::vector<Tensor>& inputs,
                                             int threads) {
  try {
    return transformed(compiled.call(inputs, threads), [](const Tensor& x) {
      return transformed(sequence(0, x.size()), [&](int i) {
        return std::isnan(get_element(x, i).to_double()) ? UINT64_MAX : get_element(x, i).bits();
      });
    });
  } catch (const UserError& error) {
    const std::string_view message = error.what();
    return {{message.begin(), message.end()}};
  }
}

void expect_same_bits(const Graph& graph, const std::vector<Tensor>& inputs,
                      const std::vector<std::string>& targets = kReproducibleTargets) {
  Compiled first(graph, reproducible_target(targets[0]));
  const auto expected = bits_from(first, inputs, 1);
  for (const std::string& target : part(targets, 1)) {
    Compiled other(graph, reproducible_target(target));
    EXPECT_TRUE(bits_from(other, inputs, 3) == expected) << target << "\n" << print(graph);
  }
}

TEST(Reproducible, RandomGraphsGiveTheSameBitsEverywhere) {
  const bool is_long_run = seed_count(0) > 0;
  for (unsigned seed = 0; seed < seed_count(60); ++seed) {
    SCOPED_TRACE(seed);
    const auto graph = random_graph(seed);
    expect_same_bits(*graph, inexact_inputs(*graph, seed),
                     is_long_run || seed % 6 == 0 ? kReproducibleTargets : kQuickTargets);
    EXPECT_TRUE(Compiled(*graph, reproducible_target("x86-64-v3"))
                    .matches_interpreter(random_inputs(*graph, seed), 1e-5));
  }
}

struct RowModel {
  const char* name;
  std::vector<int64_t> row_shape;
  Value (*build)(Value rows, std::mt19937& random);
};

Value trained(Value like, std::mt19937& random, std::vector<int64_t> shape) {
  return constant(like.graph(), trained_weights(random, std::move(shape)));
}

Value self_attention(Value x, std::mt19937& /*random*/) {
  const Value scores = contract(x, transpose(x, {0, 2, 1}), 1, 1) * 0.02;
  return contract(softmax(scores, -1), x, 1, 1);
}

const RowModel kRowModels[] = {
    {"deep_product",
     {3000},
     [](Value x, std::mt19937& random) {
       return contract(x, trained(x, random, {3000, 50}), 0, 1);
     }},
    {"product_over_two_axes",
     {9, 130},
     [](Value x, std::mt19937& random) {
       return contract(x, trained(x, random, {9, 130, 20}), 0, 2);
     }},
    {"dot_product", {700}, [](Value x, std::mt19937&) { return contract(x, x, 1, 1); }},
    {"long_row", {40000}, [](Value x, std::mt19937&) { return sum(x, {1}); }},
    {"columns", {600, 5}, [](Value x, std::mt19937&) { return sum(x, {1}); }},
    {"image", {3, 30, 21}, [](Value x, std::mt19937&) { return sum(x, {1, 2, 3}); }},
    {"softmax", {7, 45}, [](Value x, std::mt19937&) { return softmax(x, -1); }},
    {"attention", {300, 72}, self_attention},
};

class ReproducibleRows : public ::testing::TestWithParam<RowModel> {
 protected:
  static std::unique_ptr<Graph> graph_for(const Sym& batch) {
    auto graph = std::make_unique<Graph>();
    std::mt19937 random(1);
    const std::vector<int64_t>& row = GetParam().row_shape;
    graph->add_output(
        "y", GetParam().build(
                 graph->add_input(
                     "x", {DType::F32, joined(Shape{batch}, Shape(row.begin(), row.end()))}),
                 random));
    return graph;
  }
};

TEST_P(ReproducibleRows, AreTheSameOnEachTargetAndInAnyBatch) {
  constexpr int64_t kBatch = 70;
  const auto any_batch = graph_for(Sym::dim("n"));
  const std::vector<Tensor> few = inexact_inputs(*any_batch, 1, {{"n", 3}});
  expect_same_bits(*any_batch, few);
  Compiled dynamic(*any_batch, reproducible_target("host"));
  EXPECT_TRUE(dynamic.matches_interpreter(few, 1e-4));

  const Tensor all = inexact_inputs(*any_batch, 1, {{"n", kBatch}})[0];
  const Tensor last(DType::F32, joined(std::vector<int64_t>{1}, GetParam().row_shape));
  std::ranges::copy(all.elements<float>().last(last.size()), last.elements<float>().begin());
  const std::vector<uint64_t> expected = bits_from(dynamic, {last}, 1)[0];
  for (const Tensor& batch : {last, all}) {
    const auto one_batch = graph_for(batch.shape()[0]);
    Compiled fixed(*one_batch, reproducible_target("x86-64-v3"));
    for (Compiled* compiled : {&dynamic, &fixed}) {
      const std::vector<uint64_t> bits = bits_from(*compiled, {batch}, 2)[0];
      EXPECT_TRUE(part(bits, bits.size() - expected.size()) == expected)
          << batch.shape()[0] << (compiled == &fixed ? " fixed" : "");
    }
  }
}

INSTANTIATE_TEST_SUITE_P(EachSchedule, ReproducibleRows, ::testing::ValuesIn(kRowModels),
                         [](const auto& test) { return test.param.name; });

/// Pairs of special values, and then numbers of every size, near 1, and near multiples of pi / 2.
std::vector<Tensor> arguments_of_functions(DType dtype, int64_t count) {
  const std::vector<double> special{0,      -0.0,   1,       -1,     2,        -2,        0.5,
                                    -0.5,   3,      -3,      709.7,  -710.4,   -745,      27,
                                    5e-324, 1e-310, 1.7e308, -1e300, HUGE_VAL, -HUGE_VAL, NAN};
  const int64_t kinds = special.size();
  std::mt19937_64 random(1);
  const auto uniform = [&](double limit) {
    return std::uniform_real_distribution(-limit, limit)(random);
  };
  const std::function<double()> draws[] = {
      [&] { return uniform(1); },
      [&] { return uniform(30); },
      [&] { return uniform(800); },
      [&] { return std::round(uniform(9)); },
      [&] { return std::bit_cast<double>(random()); },
      [&] { return uniform(1) * std::exp2(uniform(70)); },
      [&] { return 1 + uniform(1) * std::exp2(uniform(25) - 25); },
      [&] { return std::round(uniform(1e6)) * M_PI_2; }};
  const std::vector inputs{Tensor(dtype, {count}), Tensor(dtype, {count})};
  for (int64_t i = 0; i < count; ++i) {
    for (const int which : {0, 1})
      set_element(inputs[which], i,
                  Scalar(dtype, i < kinds * kinds ? special[which ? i % kinds : i / kinds]
                                                  : draws[random() % std::size(draws)]()));
  }
  return inputs;
}

void add_functions(Graph& graph, DType dtype, const std::function<bool(ScalarOp)>& is_wanted) {
  const Value a = graph.add_input("a", {dtype, {Sym::dim("n")}});
  const Value b = graph.add_input("b", {dtype, {Sym::dim("n")}});
  for (const ScalarOpInfo& row : all_scalar_ops()) {
    if (row.op <= ScalarOp::Atanh && row.arity <= 2 && is_wanted(row.op))
      graph.add_output(std::string(row.name),
                       row.arity == 1 ? compute(row.op, a) : compute(row.op, a, b));
  }
}

TEST(Reproducible, FunctionsAreWithinFourPlacesOfTheCLibrarys) {
  Graph graph;
  add_functions(graph, DType::F64, [](ScalarOp op) { return op >= ScalarOp::Pow; });
  const std::vector<Tensor> inputs = arguments_of_functions(DType::F64, 20000);
  const std::vector<Tensor> actual = Compiled(graph, reproducible_target("x86-64-v3")).call(inputs);
  const std::vector<Tensor> expected = interpret(graph, inputs);
  for (size_t k = 0; k < actual.size(); ++k) {
    for (int64_t i = 0; i < actual[k].size(); ++i) {
      const double got = actual[k].elements<double>()[i];
      const double wanted = expected[k].elements<double>()[i];
      const uint64_t apart = std::bit_cast<uint64_t>(got) - std::bit_cast<uint64_t>(wanted);
      if (std::isnan(wanted) ? std::isnan(got) : std::min(apart, -apart) <= 4) continue;
      ADD_FAILURE() << fmt::format("{}({}, {}) is {}, and not {}", graph.outputs()[k].name,
                                   inputs[0].elements<double>()[i], inputs[1].elements<double>()[i],
                                   wanted, got);
      break;
    }
  }
}

TEST(Reproducible, FunctionsGiveTheSameBitsEverywhere) {
  for (const DType dtype : {DType::F32, DType::F64}) {
    Graph graph;
    add_functions(graph, dtype, [](ScalarOp) { return true; });
    expect_same_bits(graph, arguments_of_functions(dtype, 2003));
  }
}

TEST(Reproducible, ATargetThatCannotKeepThePromiseIsRefused) {
  for (const char* name : {"x86-64-v2", "wasm32", "opencl", "cortex-m4"})
    EXPECT_THAT([&] { reproducible(find_targets(name)[0]); },
                ::testing::ThrowsMessage<UserError>(::testing::HasSubstr(name)));
}

}  // namespace
}  // namespace ingot::test
