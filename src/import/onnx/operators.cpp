#include "import/onnx/operators.hpp"

#include <map>

#include "import/onnx/order.hpp"

namespace ingot::onnx {
namespace {

std::string full_name(const NodeProto& node) {
  return fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type);
}

const Operator* find_operator(const NodeProto& node) {
  const auto found = all_operators().find(full_name(node));
  return found == all_operators().end() ? nullptr : &found->second;
}

using NodesByOperator = std::map<std::string, std::vector<const NodeProto*>>;

void find_unsupported(const GraphProto& graph, NodesByOperator& found) {
  for (const NodeProto& node : graph.nodes) {
    if (!find_operator(node)) {
      found[full_name(node)].push_back(&node);
    }
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& subgraph : attribute.graphs) find_unsupported(subgraph, found);
    }
  }
}

}  // namespace

const std::map<std::string_view, Operator>& all_operators() {
  static const auto table = [] {
    std::map<std::string_view, Operator> by_name;
    for (const auto family : {activation_operators,
                              attention_operators,
                              control_operators,
                              convolution_operators,
                              elementwise_operators,
                              fused_activation_operators,
                              fused_attention_operators,
                              fused_normalization_operators,
                              gather_operators,
                              grid_operators,
                              linear_operators,
                              normalization_operators,
                              pool_operators,
                              quantized_operators,
                              random_operators,
                              recurrent_operators,
                              reduce_operators,
                              region_operators,
                              resize_operators,
                              scatter_operators,
                              selection_operators,
                              sequence_operators,
                              shape_operators,
                              signal_operators,
                              slice_operators,
                              source_operators}) {
      for (const Operator& entry : family()) by_name.emplace(entry.name, entry);
    }
    return by_name;
  }();
  return table;
}

void check_operators(const GraphProto& graph, int opset) {
  NodesByOperator unsupported;
  find_unsupported(graph, unsupported);
  std::string lines;
  for (const auto& [name, nodes] : unsupported) {
    lines += fmt::format("\n  {}: {} {} {}", printable(name), nodes.size(),
                         nodes.size() == 1 ? "node," : "nodes, such as",
                         quote(origin_of(*nodes[0]).name));
  }
  if (!lines.empty()) {
    fail("the model has operators that are not supported; export it without them:{}", lines);
  }
  if (opset < 1 && !graph.nodes.empty()) {
    fail("the model names no opset for the standard operators that it uses");
  }
}

Values build(Op& op) {
  Values results =
      std::visit(Overloaded{[&](Value (*function)(Op&)) { return Values{function(op)}; },
                            [&](Values (*function)(Op&)) { return function(op); }},
                 find_operator(op.node())->build);
  op.check_all_read();
  return results;
}

}  // namespace ingot::onnx
