#include "verify/blame.hpp"

#include "base/vectors.hpp"
#include "verify/exposed.hpp"

namespace ingot::verify {
namespace {

using Step = loops::Program::Step;

constexpr int kMaxStepTrials = 24;

/// One node can take several steps, as a matmul that packs its operand does. This gives the step
/// of the first primitive that goes wrong without those after it.
std::optional<Step> first_wrong_step(const Subject& lowering, const Graph& graph,
                                     const Tensors& inputs) {
  const std::vector<int> uses = count_uses(graph);
  for (int trials = 0; const Node& node : graph.nodes()) {
    const auto* view = node.as<prim::View>();
    if (uses[node.id] == 0 || node.operands.empty() || (view && !view->stored)) continue;
    if (++trials > kMaxStepTrials) break;
    const auto start = graph_giving(graph, node.results());
    Reference reference(*start, inputs);
    const Trial trial = run_trial(lowering, reference);
    if (trial.failure && !trial.steps.empty()) return trial.steps.back();
  }
  return std::nullopt;
}

/// The last step that covers the node, among those with this schedule if there are any.
const Step* step_covering(const std::vector<Step>& steps, const Origin& node,
                          std::string_view schedule) {
  // A reproducer's sizes may give it tiles of another shape.
  const auto is_alike = [&](const Step& step) {
    return step.schedule.starts_with(schedule.substr(0, schedule.find(' ')));
  };
  const Step* found = nullptr;
  for (const Step& step : steps) {
    if (!contains(step.nodes, std::pair(node.name, node.op_type))) continue;
    if (!found || !is_alike(*found) || is_alike(step)) found = &step;
  }
  return found;
}

}  // namespace

Culprit find_culprit(const Subject& subject, Reference& reference, const Origin& node,
                     const std::vector<Step>& model_steps) {
  reference.allow(coarse_roundings_of(subject.pipeline.core));
  std::unique_ptr<Graph> rewritten;
  for (const Pass& pass : subject.pipeline.rewrites()) {
    try {
      rewritten = pass.run(rewritten ? *rewritten : reference.graph());
      if (!reference.first_difference(interpret(*rewritten, reference.inputs()))) continue;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the failure has the message.
    }
    return {.pass = std::string(pass.name)};
  }

  const std::vector<Step> steps = run_trial(subject, reference).steps;
  if (steps.empty()) return {};
  Subject lowering = subject;
  lowering.pipeline.passes.clear();
  const Step* covering = step_covering(steps, node, "");
  Step wrong = covering ? *covering : steps.back();
  if (steps.size() > 1) {
    wrong =
        first_wrong_step(lowering, rewritten ? *rewritten : reference.graph(), reference.inputs())
            .value_or(wrong);
  }
  const Step* in_model = step_covering(model_steps, node, wrong.schedule);
  return {.schedule = wrong.schedule,
          .kernel = in_model ? std::optional(in_model->kernel) : std::nullopt};
}

}  // namespace ingot::verify
