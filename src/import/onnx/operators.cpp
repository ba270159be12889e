#include "import/onnx/operators.hpp"

#include <map>
#include <unordered_map>

#include "import/onnx/order.hpp"

namespace ingot::onnx {
namespace {

const Operator* find_operator(const NodeProto& node) {
  static const auto table = [] {
    std::unordered_map<std::string_view, Operator> by_name;
    for (const Family& family :
         {activation_operators(), attention_operators(), convolution_operators(),
          elementwise_operators(), gather_operators(), grid_operators(), linear_operators(),
          normalization_operators(), pool_operators(), reduce_operators(), resize_operators(),
          shape_operators(), slice_operators(), source_operators()}) {
      for (const Operator& entry : family) by_name.emplace(entry.name, entry);
    }
    return by_name;
  }();
  const auto found = table.find(node.op_type);
  return node.domain.empty() && found != table.end() ? &found->second : nullptr;
}

using NodesByOperator = std::map<std::string, std::vector<const NodeProto*>>;

void find_unsupported(const GraphProto& graph, NodesByOperator& found) {
  for (const NodeProto& node : graph.nodes) {
    if (!find_operator(node)) {
      found[fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type)]
          .push_back(&node);
    }
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& subgraph : attribute.graphs) find_unsupported(subgraph, found);
    }
  }
}

}  // namespace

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
