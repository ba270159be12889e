#include "rewrite/rebuild.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/control.hpp"

namespace ingot {
namespace {

/// Rewrites the bodies too. Their inputs, after the `carried` ones, are captured anew from the
/// operands after the `own` ones, so what has become constant moves inside.
template <typename Control>
Values copy_control(Graph& target, Control control, const Values& operands, size_t own,
                    size_t carried, const Rule& rule) {
  Values kept = part(operands, 0, own);
  for (auto next = operands.begin() + own; auto& old : control.bodies) {
    Body body(target);
    Values inputs;
    for (const NamedValue& input : old->inputs()) {
      inputs.push_back(inputs.size() < carried ? body.graph().add_input("", input.value.type())
                                               : body.capture(*next++));
    }
    for (const Requirement& requirement : old->requirements())
      body.graph().add_requirement(requirement);
    old = body.finish(splice(*old, body.graph(), inputs, rule));
    kept = joined(kept, body.captured());
  }
  return target.add(std::move(control), kept).results();
}

Values copy(Graph& target, const Node& node, const Values& operands, const Rule& rule) {
  if (const auto* choice = node.as<prim::If>())
    return copy_control(target, *choice, operands, 1, 0, rule);
  if (const auto* loop = node.as<prim::While>()) {
    return copy_control(target, *loop, operands, loop->carried, loop->carried, rule);
  }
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
      copies[node.id] = replacement ? *replacement : copy(target, node, operands, rule);
      invariant(transformed(copies[node.id], [](Value x) { return x.type(); }) == node.types,
                "a rewrite keeps the types of a node's results");
    }
  }
  return transformed(graph.outputs(), [&](const NamedValue& x) { return copy_of(x.value); });
}

Values decompose(const Node& call, Graph& target, const Values& operands, const Rule& rule) {
  return splice(*call.as<prim::Call>()->body, target, operands, rule);
}

std::unique_ptr<Graph> rebuild(const Graph& graph, const Rule& rule, const DeclareInputs& declare) {
  auto target = std::make_unique<Graph>(&graph);
  target->set_origin(nullptr);
  target->set_state_count(graph.state_count());
  for (const Requirement& requirement : graph.requirements()) target->add_requirement(requirement);
  const Values inputs =
      declare ? declare(*target) : transformed(graph.inputs(), [&](const NamedValue& x) {
        return target->add_input(x.name, x.value.type(), x.value.node().is_fixed);
      });
  const Values outputs = splice(graph, *target, inputs, rule);
  const size_t plain = outputs.size() - graph.updated().size();
  for (size_t i = 0; i < plain; ++i) target->add_output(graph.outputs()[i].name, outputs[i]);
  for (size_t i = plain; const int input : graph.updated())
    target->add_update(inputs[input], outputs[i++]);
  return target;
}

}  // namespace ingot
