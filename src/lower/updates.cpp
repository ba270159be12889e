#include "lower/updates.hpp"

#include "base/vectors.hpp"

namespace ingot::lower {

void Replacements::add(const TensorType& type, const loops::Address& output,
                       const loops::Address& input) {
  copies_.add_output("", copies_.add_input("", type));
  outputs_.push_back(output);
  inputs_.push_back(input);
}

void Replacements::copy(RunBuilder& run, const Core& core) const {
  lower_graph(run, copies_, core, outputs_, [&](int k) { return inputs_[k]; });
}

void lower_updates(RunBuilder& run, const Graph& graph, const Core& core, const Addresses& inputs) {
  plan::Plan plan = plan_for(graph, core);
  const std::vector<int> uses = count_uses(graph);
  Replacements replacements;
  const auto place = [&](int output) {
    const int input = graph.updated()[output];
    const Value old = graph.inputs()[input].value;
    if (uses[old.node().id] == 0 || plan.find_update(output, input) ||
        contains(plan.overwriting, output))
      return inputs[input];
    const loops::Address draft =
        run.reserve(run.add_arenas(1), product(old.shape()) * size_of(old.dtype()));
    replacements.add(old.type(), draft, inputs[input]);
    return draft;
  };
  const auto holds_input = [&](const plan::Alias& alias) {
    return run.literal(
        {DType::Bool, plan.find_update(alias.output, graph.updated()[alias.output]) != nullptr});
  };
  lower_graph(run, graph, plan, core, inputs, {.place = place, .holds_input = holds_input});
  replacements.copy(run, core);
}

}  // namespace ingot::lower
