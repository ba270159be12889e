#include "rewrite/rebuild.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/control.hpp"

namespace ingot {
namespace {

Values copy_body(const Graph& old, Body& body, const Values& inputs, const Rule& rule) {
  for (const Requirement& requirement : old.requirements())
    body.graph().add_requirement(requirement);
  return splice(old, body.graph(), inputs, rule);
}

/// The arms capture their inputs anew, so what has become constant moves inside.
Values copy_choice(Graph& target, prim::If choice, const Values& operands, const Rule& rule) {
  Values kept{operands[0]};
  for (size_t first = 1; auto& arm : choice.bodies) {
    Body body(target);
    const size_t end = first + arm->inputs().size();
    arm = body.finish(copy_body(*arm, body, body.capture(part(operands, first, end)), rule));
    kept = joined(kept, body.captured());
    first = end;
  }
  return target.add(std::move(choice), kept).results();
}

/// The same for a loop, which also captures the values that it carried without changing them. A
/// weight among those is then packed like any other.
Values copy_loop(Graph& target, const prim::While& old, const Values& operands, const Rule& rule) {
  const Graph& old_body = *old.bodies[0];
  const auto is_unchanged = [&](int k) {
    const bool is_condition = k == 0 && !old.count;
    return k < old.carried && !is_condition && old.results[k] == operands[k].type() &&
           old_body.outputs()[k].value == old_body.inputs()[k].value;
  };
  std::vector<int> kept = sequence(0, old.results.size());
  prim::While loop = old;
  loop.carried -= std::erase_if(kept, is_unchanged);
  loop.results = picked(old.results, kept);
  Values results = part(operands, 0, old.carried);
  if (kept.empty()) return results;

  Body body(target);
  const std::vector<int> carried = part(kept, 0, loop.carried);
  Values inputs(operands.size());
  for (const int k : carried) inputs[k] = body.graph().add_input("", old.results[k]);
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (!inputs[k]) inputs[k] = body.capture(operands[k]);
  }
  loop.bodies = {body.finish(picked(copy_body(old_body, body, inputs, rule), kept))};
  const Node& node =
      target.add(std::move(loop), joined(picked(operands, carried), body.captured()));
  results.resize(old.results.size());
  for (int i = 0; const int k : kept) results[k] = {&node, i++};
  return results;
}

Values copy(Graph& target, const Node& node, const Values& operands, const Rule& rule) {
  if (const auto* choice = node.as<prim::If>()) return copy_choice(target, *choice, operands, rule);
  if (const auto* loop = node.as<prim::While>()) return copy_loop(target, *loop, operands, rule);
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
      invariant(graph.nodes().size() == uses.size(),
                "a rewrite adds no node to the graph that it reads");
    }
  }
  return transformed(graph.outputs(), [&](const NamedValue& x) { return copy_of(x.value); });
}

Values decompose(const Node& call, Graph& target, const Values& operands, const Rule& rule) {
  return splice(*call.as<prim::Call>()->body, target, operands, rule);
}

Value copy_ahead(Value old, Graph& target) {
  std::unordered_map<Value, Value> copies;
  const OriginRef origin = target.origin();
  visit_ancestors(
      old, [&](Value x) { return !copies.contains(x); },
      [&](Value x) {
        const Node& node = x.node();
        if (node.origin) target.set_origin(node.origin);
        const auto* input = node.as<prim::Input>();
        const Values operands = transformed(node.operands, [&](Value y) { return copies.at(y); });
        copies[x] = input ? target.inputs()[input->position].value
                          : Value(&target.add(node.primitive, operands), x.result());
      });
  target.set_origin(origin);
  return copies[old];
}

std::unique_ptr<Graph> rebuild(const Graph& graph, const Rule& rule, const DeclareInputs& declare,
                               const FinishOutput& finish) {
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
  for (size_t i = 0; i < plain; ++i) {
    const bool is_finished = !finish || i + graph.state_count() >= plain;
    target->add_output(graph.outputs()[i].name, is_finished ? outputs[i] : finish(outputs[i]));
  }
  for (size_t i = plain; const int input : graph.updated())
    target->add_update(inputs[input], outputs[i++]);
  return target;
}

}  // namespace ingot
