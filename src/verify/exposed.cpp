#include "verify/exposed.hpp"

#include "base/vectors.hpp"

namespace ingot::verify {

std::unique_ptr<Graph> graph_giving(const Graph& graph, const Values& values) {
  int last = -1;
  for (const Value& x : values) last = std::max<int>(last, x.node().id);
  auto copy = std::make_unique<Graph>(&graph);
  std::unordered_map<Value, Value> copies;
  for (const auto& [name, value] : graph.inputs())
    copies[value] = copy->add_input(name, value.type());
  for (const Node& node : graph.nodes()) {
    if (node.id > last || node.as<prim::Input>()) continue;
    copy->set_origin(node.origin);
    const Node& added = copy->add(
        node.primitive, transformed(node.operands, [&](Value x) { return copies.at(x); }));
    for (const Value result : node.results()) copies[result] = {&added, result.result()};
  }
  for (const Value& x : values)
    copy->add_output(std::to_string(copy->outputs().size()), copies.at(x));
  return copy;
}

}  // namespace ingot::verify
