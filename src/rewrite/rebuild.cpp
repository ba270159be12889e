#include "rewrite/rebuild.hpp"

#include "base/vectors.hpp"
#include "graph/ops.hpp"

namespace ingot {
namespace {

Values copy(Graph& target, const Node& node, const Values& operands) {
  if (const auto* old = node.as<prim::View>()) {
    const Value x =
        view(operands[0], old->shape, [&](const Index&) { return old->index; }, old->fill);
    return {old->stored ? stored(x) : x};
  }
  return target.add(node.primitive, operands).results();
}

}  // namespace

Values splice(const Graph& graph, Graph& target, const Values& inputs, const Rule& rule) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<Values> copies(graph.nodes().size());
  const auto copy_of = [&](Value x) { return copies[x.node().id][x.result()]; };
  for (const Node& node : graph.nodes()) {
    if (const auto* input = node.as<prim::Input>()) {
      copies[node.id] = {inputs[input->position]};
    } else if (uses[node.id] > 0) {
      target.set_origin(node.origin);
      const Values operands = transformed(node.operands, copy_of);
      const auto replacement = at_origin(node, [&] { return rule(target, node, operands); });
      copies[node.id] = replacement ? *replacement : copy(target, node, operands);
      invariant(transformed(copies[node.id], [](Value x) { return x.type(); }) == node.types,
                "a rewrite keeps the types of a node's results");
    }
  }
  return transformed(graph.outputs(), [&](const NamedValue& x) { return copy_of(x.value); });
}

std::unique_ptr<Graph> rebuild(const Graph& graph, const Rule& rule) {
  auto target = std::make_unique<Graph>();
  for (const Requirement& requirement : graph.requirements()) target->add_requirement(requirement);
  const Values inputs = transformed(graph.inputs(), [&](const NamedValue& x) {
    return target->add_input(x.name, x.value.type());
  });
  for (size_t i = 0; const Value& output : splice(graph, *target, inputs, rule)) {
    target->add_output(graph.outputs()[i++].name, output);
  }
  return target;
}

}  // namespace ingot
