// Faults are planted in the pipeline, and `verify` must find each.
#include <gmock/gmock.h>

#include <random>

#include "base/vectors.hpp"
#include "formats/npz.hpp"
#include "graph/builder.hpp"
#include "onnx/writer.hpp"
#include "rewrite/rebuild.hpp"
#include "support/folder.hpp"
#include "support/tensors.hpp"
#include "verify/verify.hpp"

namespace ingot::verify {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr int kWidth = 24;
constexpr int kNodes = 50;
constexpr std::array kPlaces{0, 13, 24, 25, 38, 49};

std::vector<float> random_floats(int count, float scale, int seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& x : values) x = scale * (static_cast<float>(random() % 2001) / 1000 - 1);
  return values;
}

std::string name_of(int node, int count = kNodes) {
  return node < 0 ? "x" : node == count - 1 ? "y" : fmt::format("t{}", node);
}

/// A residual network over x[?,24], with the operators in `special` at their places.
std::string network(const std::map<int, std::string>& special, int count = kNodes) {
  onnx::GraphWriter graph;
  graph.input("x", {-1, kWidth});
  constexpr std::array kCycle{"Add", "Tanh", "Mul", "Sub", "Neg"};
  for (int node = 0; node < count; ++node) {
    const std::string op = special.contains(node) ? special.at(node) : kCycle[node % kCycle.size()];
    const std::string weights = fmt::format("w{}", node);
    std::vector<std::string> inputs{name_of(node - 1, count)};
    if (op == "MatMul") {
      graph.floats(weights, {kWidth, kWidth}, random_floats(kWidth * kWidth, 0.4, node));
    } else if (op == "Add" || op == "Mul") {
      graph.floats(weights, {kWidth}, random_floats(kWidth, 1, node));
    }
    if (op == "MatMul" || op == "Add" || op == "Mul") inputs.push_back(weights);
    if (op == "Sub") inputs.push_back(name_of(node - 4, count));
    graph.node(op, inputs, name_of(node, count));
  }
  return graph.model();
}

Pipeline with_rule(const Rule& rule, const char* target = "host") {
  Pipeline pipeline = standard_pipeline(find_target(target));
  const auto inlining = std::ranges::find(pipeline.passes, "inline-composites", &Pass::name);
  pipeline.passes.insert(inlining + 1,
                         {"planted", [=](const Graph& graph) { return rebuild(graph, rule); }});
  return pipeline;
}

bool is_map_of(const Node& node, std::string_view op_type) {
  return node.as<prim::Map>() && node.origin && node.origin->op_type == op_type;
}

/// Multiplies each Sin by `factor`, where `applies` to its operand.
Pipeline scaling_sines(double factor, const std::function<bool(Value)>& applies = {}) {
  return with_rule([=](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    if (!is_map_of(node, "Sin") || (applies && !applies(in[0]))) return std::nullopt;
    return Values{sin(in[0]) * factor};
  });
}

void replace_op(loops::Block& block, ScalarOp from, ScalarOp to) {
  for (loops::Statement& statement : block) {
    std::visit(Overloaded{
                   [&](loops::Compute& x) {
                     if (x.op != from) return;
                     x.op = to;
                     x.operands.resize(info(to).arity);
                   },
                   [&](loops::For& x) { replace_op(x.body, from, to); },
                   [&](loops::If& x) {
                     replace_op(x.then_body, from, to);
                     replace_op(x.else_body, from, to);
                   },
                   [](auto&) {},
               },
               statement.action);
  }
}

/// The kernels of one schedule compute `to` in place of `from`.
Pipeline with_broken_schedule(const std::string& schedule, ScalarOp from, ScalarOp to,
                              const char* target = "host") {
  Pipeline pipeline = standard_pipeline(find_target(target));
  pipeline.lower = [=, lower = pipeline.lower](const Graph& graph) {
    loops::Program program = lower(graph);
    for (const loops::Program::Step& step : program.steps) {
      if (step.schedule.starts_with(schedule))
        replace_op(program.kernels[step.kernel].body, from, to);
    }
    return program;
  };
  return pipeline;
}

std::vector<std::string> names_of(const std::vector<Origin>& nodes) {
  return transformed(nodes, [](const Origin& node) { return node.name; });
}

class Planted : public FolderTest {
 protected:
  Report verify(const std::string& model, const Pipeline& pipeline) {
    const auto inputs = [](const Signature&) {
      const std::vector<float> x = random_floats(7 * kWidth, 1, 1000);
      return std::vector<NamedTensor>{
          {"x", test::tensor_of(DType::F32, {7, kWidth}, {x.begin(), x.end()})}};
    };
    return verify_model(
        {write("model.onnx", model), {pipeline}, {}, inputs, std::nullopt, folder_ / "out"});
  }

  Report verify_reproducer(const Pipeline& pipeline) {
    const auto inputs = [&](const Signature&) { return read_npz(folder_ / "out/inputs.npz"); };
    return verify_model({folder_ / "out/model.onnx", {pipeline}, {}, inputs});
  }

  /// Also checks that the reproducer is small and fails in the same way.
  Fault find(const std::string& model, const Pipeline& pipeline) {
    const Report report = verify(model, pipeline);
    EXPECT_FALSE(report.agrees());
    const Fault& fault = report.fault.value();
    EXPECT_EQ(ModelFile::open(folder_ / "out/model.onnx")->nodes().size(), fault.nodes.size());
    EXPECT_LE(fault.nodes.size(), 3);
    const Fault again = verify_reproducer(pipeline).fault.value();
    EXPECT_EQ(again.node.name, fault.node.name);
    EXPECT_EQ(again.culprit.pass, fault.culprit.pass);
    EXPECT_EQ(again.culprit.schedule, fault.culprit.schedule);
    return fault;
  }
};

TEST_F(Planted, NothingIsFoundOrWrittenWithoutAFault) {
  const Report report = verify(network({{9, "Sin"}, {20, "MatMul"}}), scaling_sines(1));
  EXPECT_TRUE(report.agrees());
  EXPECT_FALSE(report.rounding);
  EXPECT_EQ(entries_in(folder_), 1);
}

TEST_F(Planted, FaultyRewrite) {
  for (const int place : kPlaces) {
    const Fault fault =
        find(network({{7, "MatMul"}, {30, "MatMul"}, {place, "Sin"}}), scaling_sines(-1));
    EXPECT_EQ(fault.node.name, name_of(place));
    EXPECT_EQ(fault.node.op_type, "Sin");
    EXPECT_EQ(fault.culprit.pass, "planted");
    EXPECT_EQ(fault.nodes.size(), 1);
    EXPECT_FALSE(fault.needs_open_sizes);
  }
}

TEST_F(Planted, FaultyRewriteInStableHlo) {
  const std::string model = R"(func.func @f(%x: tensor<7x24xf32>) -> tensor<7x24xf32> {
    %c = stablehlo.constant dense<0.5> : tensor<7x24xf32>
    %0:2 = call @twice(%x) : (tensor<7x24xf32>) -> (tensor<7x24xf32>, tensor<7x24xf32>)
    %1 = stablehlo.multiply %0#1, %c : tensor<7x24xf32> loc(#here)
    %2 = stablehlo.add %0#0, %1 : tensor<7x24xf32>
    return %2 : tensor<7x24xf32>
  }
  func.func private @twice(%x: tensor<7x24xf32>) -> (tensor<7x24xf32>, tensor<7x24xf32>) {
    %0 = stablehlo.tanh %x : tensor<7x24xf32>
    return %x, %0 : tensor<7x24xf32>, tensor<7x24xf32>
  })";
  const Pipeline pipeline = with_rule([](Graph&, const Node& node, const Values& in) {
    return is_map_of(node, "stablehlo.multiply") ? std::optional(Values{in[0] - in[1]})
                                                 : std::nullopt;
  });
  const auto inputs = [](const Signature& signature) {
    const std::vector<float> x = random_floats(7 * kWidth, 1, 0);
    return std::vector<NamedTensor>{
        {signature.function.inputs[0].name,
         test::tensor_of(DType::F32, {7, kWidth}, {x.begin(), x.end()})}};
  };
  const Fault fault =
      verify_model({write("m.mlir", model), {pipeline}, {}, inputs, std::nullopt, folder_ / "out"})
          .fault.value();
  EXPECT_EQ(fault.node.name, "%1 at line 4, column 5");
  EXPECT_EQ(fault.culprit.pass, "planted");
  const auto saved = [&](const Signature&) { return read_npz(folder_ / "out/inputs.npz"); };
  EXPECT_EQ(
      verify_model({folder_ / "out/model.mlir", {pipeline}, {}, saved}).fault.value().node.op_type,
      "stablehlo.multiply");
}

TEST_F(Planted, FaultySchedule) {
  const Pipeline pipeline = with_broken_schedule("matmul", ScalarOp::Fma, ScalarOp::Mul);
  for (const int place : kPlaces) {
    const std::string model = network({{place, "MatMul"}});
    const Fault fault = find(model, pipeline);
    EXPECT_EQ(fault.node.name, name_of(place));
    EXPECT_EQ(fault.culprit.pass, "");
    EXPECT_THAT(fault.culprit.schedule, StartsWith("matmul"));
    auto graph = onnx::import_bytes(model);
    for (const Pass& pass : pipeline.rewrites()) graph = pass.run(*graph);
    const auto steps = pipeline.lower(*graph).steps;
    const auto is_matmul = [](const auto& step) { return step.schedule.starts_with("matmul"); };
    ASSERT_EQ(std::ranges::count_if(steps, is_matmul), 1);
    EXPECT_EQ(fault.culprit.kernel, std::ranges::find_if(steps, is_matmul)->kernel);
  }
}

TEST_F(Planted, SmallFault) {
  for (const int place : {13, 38, 49}) {
    const Fault fault = find(network({{7, "MatMul"}, {place, "Sin"}}), scaling_sines(1.0003));
    EXPECT_EQ(fault.node.name, name_of(place));
  }
}

TEST_F(Planted, Tf32HidesNoFaultAndTakesNoBlame) {
  const std::string model = network({{1, "MatMul"}, {2, "Relu"}}, 3);
  const Rule scale = [](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    if (!node.as<prim::Contract>()) return std::nullopt;
    return Values{matmul(in[0], in[1]) * 1.01};
  };
  EXPECT_EQ(find(model, with_rule(scale, "opencl+tf32")).culprit.pass, "planted");
  const Pipeline broken =
      with_broken_schedule("matmul", ScalarOp::Max, ScalarOp::Min, "opencl+tf32");
  EXPECT_THAT(find(model, broken).culprit.schedule, StartsWith("matmul"));
}

TEST_F(Planted, TheFirstOfSeveral) {
  const Fault fault = find(network({{11, "Sin"}, {26, "Sin"}, {44, "Sin"}}), scaling_sines(-1));
  EXPECT_EQ(fault.node.name, "t11");
}

TEST_F(Planted, FaultThatNeedsTwoNodesAcrossACut) {
  const Pipeline pipeline = scaling_sines(-1, [](Value x) { return is_map_of(x.node(), "Cos"); });
  const Fault fault =
      find(network({{5, "Sin"}, {24, "Cos"}, {25, "Sin"}, {40, "Cos"}, {41, "Sin"}}), pipeline);
  EXPECT_THAT(names_of(fault.nodes), ElementsAre("t24", "t25"));
  EXPECT_EQ(fault.node.name, "t25");
}

TEST_F(Planted, FaultThatAnOutputWouldHide) {
  // Only a Max that is fused into a matmul's kernel goes wrong.
  const Pipeline pipeline = with_broken_schedule("matmul", ScalarOp::Max, ScalarOp::Min);
  const Fault fault = find(network({{10, "Relu"}, {35, "MatMul"}, {36, "Relu"}}), pipeline);
  EXPECT_THAT(names_of(fault.nodes), ElementsAre("t35", "t36"));
  EXPECT_THAT(fault.culprit.schedule, StartsWith("matmul"));
}

TEST_F(Planted, OpenSizesStayIfTheFaultNeedsThem) {
  const Pipeline pipeline = scaling_sines(-1, [](Value x) { return !x.dim(0).is_constant(); });
  EXPECT_TRUE(find(network({{30, "Sin"}}), pipeline).needs_open_sizes);
}

TEST_F(Planted, ConstantsStayConstants) {
  const Pipeline pipeline =
      with_rule([](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
        if (!node.as<prim::Contract>() || !in[1].node().is_constant) return std::nullopt;
        return Values{matmul(in[0], transpose(in[1], {1, 0}))};
      });
  EXPECT_EQ(find(network({{20, "MatMul"}}), pipeline).node.name, "t20");
  EXPECT_EQ(read_npz(folder_ / "out/inputs.npz").size(), 1);

  // The expected outputs are what a sound compiler gives.
  const auto sound =
      compile(folder_ / "out/model.onnx").jit()->run(read_npz(folder_ / "out/inputs.npz"));
  EXPECT_TRUE(test::agree({sound.at(0).tensor},
                          {read_npz(folder_ / "out/expected.npz").at(0).tensor}, 1e-5));
}

TEST_F(Planted, ReproducerHoldsExternalDataOfSubgraphsToo) {
  using onnx::Message;
  const auto weights = write("weights", onnx::raw_floats(random_floats(kWidth, 1, 0)));
  const auto external = [](const std::string& name) {
    const Message location = Message().text(1, "location").text(2, "weights");
    return Message()
        .integer(1, kWidth)
        .integer(2, 1)
        .text(8, name)
        .message(13, location)
        .integer(14, 1);
  };
  const auto arm = [&](const std::string& name, const std::string& op) {
    onnx::GraphWriter body;
    body.initializer(external("inner"))
        .node("Sum", {"a", "inner", "outer"}, "s")
        .node(op, {"s"}, "r");
    const Message graph = Message(body.graph()).message(12, Message().text(1, "r"));
    return Message().text(1, name).message(6, graph).integer(20, 5);
  };
  onnx::GraphWriter graph;
  graph.input("x", {-1, kWidth}).initializer(external("outer")).floats("zero", {}, {0});
  graph.node("Neg", {"x"}, "a")
      .node("ReduceMax", {"x"}, "most")
      .node("Greater", {"most", "zero"}, "c");
  graph.node("If", {"c"}, "chosen", {arm("then_branch", "Sin"), arm("else_branch", "Cos")});
  graph.node("Neg", {"chosen"}, "y");

  EXPECT_THAT(names_of(find(graph.model(), scaling_sines(-1)).nodes), ElementsAre("chosen"));
  remove(weights);
  EXPECT_FALSE(verify_reproducer(scaling_sines(-1)).agrees());
  EXPECT_TRUE(verify_reproducer(scaling_sines(1)).agrees());
}

TEST_F(Planted, PassThatStops) {
  const Pipeline pipeline =
      with_rule([](Graph&, const Node& node, const Values&) -> std::optional<Values> {
        invariant(!is_map_of(node, "Sin"), "no sines");
        return std::nullopt;
      });
  const Fault fault = find(network({{17, "Sin"}}), pipeline);
  EXPECT_EQ(fault.node.name, "t17");
  EXPECT_EQ(fault.culprit.pass, "planted");
  EXPECT_THAT(fault.failure.error, HasSubstr("no sines"));
}

TEST_F(Planted, FaultBesideAnIllConditionedPath) {
  onnx::GraphWriter graph;
  graph.input("x", {-1, kWidth}).floats("big", {}, {1e4}).floats("tenth", {}, {0.1});
  graph.node("Mul", {"x", "tenth"}, "a")
      .node("Add", {"a", "big"}, "b")
      .node("Sub", {"b", "big"}, "c");
  graph.node("Sin", {"x"}, "d").node("Concat", {"c", "d"}, "y", {onnx::int_attribute("axis", 1)});
  EXPECT_EQ(verify(graph.model(), scaling_sines(1)).rounding.value().node.name, "c");
  EXPECT_EQ(find(graph.model(), scaling_sines(1.0002)).node.name, "d");
}

TEST_F(Planted, RewriteThatOnlyRoundsOtherwiseIsNoFault) {
  // One unit in the last place, which a cancellation magnifies and a comparison turns into a flip.
  const Pipeline pipeline = scaling_sines(1 + 0x1p-23);
  for (const std::string op : {"Sub", "Greater"}) {
    onnx::GraphWriter graph;
    graph.input("x", {-1, kWidth})
        .node("Sin", {"x"}, "a")
        .node("Tan", {"x"}, "t")
        .node("Cos", {"x"}, "c");
    graph.node("Mul", {"t", "c"}, "b").node(op, {"a", "b"}, "y");
    const Report report = verify(graph.model(), pipeline);
    EXPECT_TRUE(report.agrees());
    EXPECT_EQ(report.rounding.value().node.op_type, op);
  }
}

TEST_F(Planted, CompilesGrowWithTheLogarithmOfTheNodes) {
  const Report report = verify(network({{1019, "Sin"}}, 1024), scaling_sines(-1));
  EXPECT_EQ(report.fault.value().node.name, "t1019");
  EXPECT_LE(report.fault.value().compiles, 2 * 10 + 4);
}

}  // namespace
}  // namespace ingot::verify
