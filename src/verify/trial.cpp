#include "verify/trial.hpp"

namespace ingot::verify {

Trial run_trial(const Subject& subject, Reference& reference, const CompileOptions& options) {
  Trial trial;
  std::vector<Reference::Rewrite> inexact;
  for (const Pass& pass : subject.pipeline.rewrites()) {
    if (pass.rounds_differently) inexact.push_back(pass.run);
  }
  reference.round_as_after(std::move(inexact));
  reference.allow(coarse_roundings_of(subject.pipeline.core));

  Pipeline pipeline = subject.pipeline;
  pipeline.lower = [&](const Graph& graph) {
    loops::Program program = subject.pipeline.lower(graph);
    trial.steps = program.steps;
    return program;
  };
  std::shared_ptr<Module> module;
  try {
    module = compile(reference.graph(), pipeline, options).load(subject.module);
    // As in the interpreter. The graph itself adds the user's seed.
    module->set_seed(0);
    if (options.on_stage) options.on_stage("run");
    trial.outputs = module->call(reference.inputs());
  } catch (const Error& error) {
    if (!module && dynamic_cast<const UserError*>(&error)) throw;
    trial.failure = {.error = error.what()};
    return trial;
  }
  if (options.on_stage) options.on_stage("compare");
  if (auto difference = reference.first_difference(trial.outputs)) trial.failure = {difference};
  return trial;
}

}  // namespace ingot::verify
