#include "plan/plan.hpp"

#include "plan/bands.hpp"
#include "plan/conditions.hpp"

namespace ingot::plan {

Plan make_plan(const Graph& graph, const Core& core, const KindOf& kind_of) {
  Plan plan;
  plan.stages = fuse(graph, kind_of);
  join_scatters(plan.stages);
  choose_layouts(plan.stages);
  add_conditions(plan.stages, graph);
  plan.groups = group_rows(plan.stages);
  // A CPU's stages share kernels to stay in its cache, and a microcontroller's to fit its RAM.
  if (core.processor == Processor::Cpu)
    plan.groups = group_bands(std::move(plan.groups), plan.stages, core);
  if (core.processor == Processor::Microcontroller)
    plan.streams = plan_streams(plan.groups, plan.stages.storages);
  plan.aliases = find_aliases(plan.stages, plan.groups, plan.streams);
  return plan;
}

const Alias* Plan::find_update(int output, int input) const {
  const auto found = std::ranges::find(aliases, output, &Alias::output);
  return found != aliases.end() && found->input == input && found->is_exact ? &*found : nullptr;
}

}  // namespace ingot::plan
