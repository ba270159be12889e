// Weights that are arguments get packed in each call. Without this, that would be in each
// iteration.
#include <unordered_map>

#include <map>
#include "base/vectors.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

/// It can't fail and relies on no check of sizes, so it may run though the loop never does.
bool is_harmless(const Node& node) {
  const auto has_fixed_size = [](Value x) { return product(x.shape()).is_constant(); };
  return (node.as<prim::View>() || node.as<prim::Concat>() || node.as<prim::Constant>() ||
          (node.as<prim::Map>() && is_float(node.types[0].dtype))) &&
         !uses_dims(node) && std::ranges::all_of(node.operands, has_fixed_size);
}

/// The stored views in a loop's body that are the same in each iteration.
Values invariant_copies(const Graph& body, int carried) {
  const std::vector<int> uses = count_uses(body);
  std::vector<bool> is_invariant;
  Values copies;
  for (const Node& node : body.nodes()) {
    const auto* input = node.as<prim::Input>();
    is_invariant.push_back(input ? input->position >= carried
                                 : is_harmless(node) &&
                                       std::ranges::all_of(node.operands, [&](Value x) {
                                         return is_invariant[x.node().id];
                                       }));
    const auto* view = node.as<prim::View>();
    if (view && view->stored && is_invariant.back() && !node.is_constant && uses[node.id] > 0)
      copies.emplace_back(&node, 0);
  }
  return copies;
}

std::optional<Values> hoist(Graph& target, const Node& node, const Values& in) {
  if (!node.as<prim::While>()) return std::nullopt;
  prim::While loop = *node.as<prim::While>();
  const std::unique_ptr<Graph> old = rebuild(*loop.bodies[0], hoist);

  std::unordered_map<Value, Value> outside;
  const auto body = std::make_shared<Graph>(&target);
  Values inputs;
  for (const NamedValue& x : old->inputs()) {
    outside[x.value] = in[inputs.size()];
    inputs.push_back(body->add_input("", x.value.type()));
  }

  Values operands = in;
  std::map<const Node*, Values> replacements;
  for (const Value& copy : invariant_copies(*old, loop.carried)) {
    visit_ancestors(
        copy, [&](Value x) { return !outside.contains(x); },
        [&](Value x) {
          target.set_origin(x.node().origin);
          const Values own = transformed(x.node().operands, [&](Value y) { return outside.at(y); });
          outside[x] = {&target.add(x.node().primitive, own), 0};
        });
    operands.push_back(outside[copy]);
    replacements[&copy.node()] = {body->add_input("", copy.type())};
  }

  for (const Requirement& requirement : old->requirements()) body->add_requirement(requirement);
  const Rule replace = [&](Graph&, const Node& x, const Values&) {
    return replacements.contains(&x) ? std::optional(replacements[&x]) : std::nullopt;
  };
  for (const Value& output : splice(*old, *body, inputs, replace)) body->add_output("", output);
  loop.bodies = {body};
  target.set_origin(node.origin);
  return target.add(std::move(loop), operands).results();
}

}  // namespace

std::unique_ptr<Graph> hoist_copies(const Graph& graph) { return rebuild(graph, hoist); }

}  // namespace ingot
