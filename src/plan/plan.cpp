#include "plan/plan.hpp"

#include "base/vectors.hpp"
#include "plan/bands.hpp"
#include "plan/conditions.hpp"
#include "plan/in_place.hpp"

namespace ingot::plan {
namespace {

/// A loop updates a carried value in place if its body does.
void find_updates_of_loop(const Node& node, const Plan& body, UpdatedOperands& updated) {
  for (int k = 0; k < node.as<prim::While>()->carried; ++k) {
    if (body.find_update(k, k) && node.types[k] == node.operands[k].type())
      updated[Value(&node, k)] = {k};
  }
}

/// An If does so if both arms make a result of the same operand. Only one result can have it.
void find_updates_of_choice(const Node& node, const std::vector<Plan>& arms,
                            UpdatedOperands& updated) {
  const int first_of_else = 1 + node.control()->bodies[0]->inputs().size();
  std::vector<Value> taken;
  for (const Alias& first : arms[0].aliases) {
    const auto second = std::ranges::find(arms[1].aliases, first.output, &Alias::output);
    if (second == arms[1].aliases.end() || !first.is_exact || !second->is_exact) continue;
    const std::vector positions{1 + first.input, first_of_else + second->input};
    const Value operand = node.operands[positions[0]];
    if (operand != node.operands[positions[1]] || operand.type() != node.types[first.output] ||
        contains(taken, operand))
      continue;
    taken.push_back(operand);
    updated[Value(&node, first.output)] = positions;
  }
}

void plan_bodies(Plan& plan, const Graph& graph, const Core& core, const KindOf& kind_of) {
  for (const Node& node : graph.nodes()) {
    if (!node.control()) continue;
    std::vector<Plan>& bodies = plan.bodies[&node];
    for (const auto& body : node.control()->bodies)
      bodies.push_back(make_plan(*body, core, kind_of));
    node.as<prim::If>() ? find_updates_of_choice(node, bodies, plan.updated)
                        : find_updates_of_loop(node, bodies[0], plan.updated);
  }
}

}  // namespace

Plan make_plan(const Graph& graph, const Core& core, const KindOf& kind_of) {
  Plan plan;
  plan_bodies(plan, graph, core, kind_of);
  plan.stages = fuse(graph, kind_of, plan.updated, core.processor == Processor::Cpu);
  // A microcontroller's streams take stages out of their order.
  const bool overwrites = !graph.updated().empty() && !core.is_microcontroller();
  if (overwrites) join_elementwise_updates(plan.stages, graph);
  join_updates(plan.stages);
  choose_layouts(plan.stages);
  add_conditions(plan.stages, graph);
  plan.groups = group_rows(plan.stages, core);
  // A CPU's stages share kernels to stay in its cache, and a microcontroller's to fit its RAM.
  if (core.processor == Processor::Cpu) {
    plan.groups = group_bands(std::move(plan.groups), plan.stages, core);
    stagger_slices(plan.stages);
  }
  if (core.processor == Processor::Microcontroller)
    plan.streams = plan_streams(plan.groups, plan.stages.storages);
  if (overwrites) plan.overwriting = overwrite_arguments(plan.stages, plan.groups, graph);
  plan.aliases = find_aliases(plan.stages, plan.groups, plan.streams);
  return plan;
}

const Alias* Plan::find_update(int output, int input) const {
  const auto found = std::ranges::find(aliases, output, &Alias::output);
  return found != aliases.end() && found->input == input && found->is_exact ? &*found : nullptr;
}

}  // namespace ingot::plan
