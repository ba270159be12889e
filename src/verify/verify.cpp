#include "verify/verify.hpp"

#include "base/vectors.hpp"
#include "graph/not_static.hpp"
#include "verify/blame.hpp"
#include "verify/closeness.hpp"
#include "verify/search.hpp"
#include "verify/trace.hpp"

namespace ingot::verify {
namespace {

void start_stage(const Request& request, std::string_view name) {
  if (request.options.on_stage) request.options.on_stage(name);
}

/// For the first output in which the compiled model or the interpreter is notably far from float64.
std::optional<Rounding> explain_rounding(const Model& model, Reference& reference,
                                         const Trial& trial,
                                         const std::vector<OutputSummary>& outputs) {
  for (int k = 0; k < outputs.size(); ++k) {
    const double error =
        std::max(outputs[k].compiled_error, outputs[k].interpreter_error).value_or(0);
    if (error <= notable_error(outputs[k].type.dtype)) continue;
    const int64_t position = worst_error(trial.outputs[k], reference.float64_outputs()[k]).position;
    return trace_rounding(model, reference.witness(k, position), outputs[k].name,
                          reference.allowed());
  }
  return std::nullopt;
}

std::optional<Fault> locate(const Model& model, const Request& request, const Trial& trial) {
  const Subject subject{without_passes(request.subject.pipeline, request.options.disabled_passes),
                        request.subject.module};
  const auto found = find_failing_part(model, subject, *trial.failure);
  if (!found) return std::nullopt;
  const auto origin = [&](int node) { return model.nodes()[node].origin; };
  const auto [graph, inputs] = found->part.import();
  Reference reference(*graph, inputs);
  Fault fault{.node = origin(found->node),
              .nodes = transformed(found->part.nodes(), origin),
              .failure = found->failure,
              .culprit = find_culprit(subject, reference, origin(found->node), trial.steps),
              .needs_open_sizes = found->part.has_open_sizes(),
              .compiles = found->compiles};
  if (fault.failure.difference) fault.failure.difference->node = fault.node;
  if (!request.reproducer.empty()) found->part.write(request.reproducer);
  return fault;
}

Report examine(const Model& model, const Request& request) {
  start_stage(request, "interpret");
  NonFiniteTrace non_finite(model);
  Reference reference(model.graph(), model.inputs(),
                      std::bind_front(&NonFiniteTrace::observe, &non_finite));
  const Trial trial = run_trial(request.subject, reference, request.options);

  Report report{
      .outputs = transformed(sequence(0, reference.outputs().size()),
                             [&](int k) { return summarize(reference, k, trial.outputs); }),
      .failure = trial.failure,
      .first_nan = non_finite.first_nan(),
      .first_infinity = non_finite.first_infinity()};
  if (report.failure) {
    start_stage(request, "locate");
    if (auto& difference = report.failure->difference)
      difference->node = model.origin(difference->tensor);
    report.fault = locate(model, request, trial);
  } else {
    report.rounding = explain_rounding(model, reference, trial, report.outputs);
  }
  if (request.activations) {
    start_stage(request, "activations");
    report.activations = compare_activations(model, *request.activations);
  }
  return report;
}

Report import_and_examine(const ModelFile& file, const Request& request) {
  if (request.activations) check_activation_names(file, *request.activations);
  const Signature signature(file.declarations(), request.options);
  const std::vector<NamedTensor> inputs = request.inputs(signature);
  signature.check(inputs);

  // The model is specialised as a session would, so that this checks the code that `run` runs.
  using enum Specialization::Sizes;
  const bool is_unrelated =
      request.options.input_shapes.empty() && signature.names_disagree(inputs);
  Specialization specialization{is_unrelated ? Unrelated : AsDeclared};
  while (true) {
    try {
      start_stage(request, "import");
      Report report =
          examine(Model(file, signature.specialize(request.options, inputs, specialization), inputs,
                        request.subject.module.seed.value_or(0)),
                  request);
      report.specialized.assign(specialization.constants.begin(), specialization.constants.end());
      return report;
    } catch (const NotStatic& need) {
      if (!specialization.add(need)) throw;
    } catch (const UserError& error) {
      if (!specialization.correct(error.cause)) throw;
    }
  }
}

}  // namespace

OutputSummary summarize(Reference& reference, int output, const Tensors& actual) {
  const Tensors& exact = reference.float64_outputs();
  const auto error_of = [&](const Tensors& run) {
    return run.empty() || exact.empty()
               ? std::nullopt
               : std::optional(worst_error(run[output], exact[output]).error);
  };
  return {reference.graph().outputs()[output].name, type_of(reference.outputs()[output]),
          error_of(actual), error_of(reference.outputs())};
}

Report verify_model(const Request& request) {
  const auto file = ModelFile::open(request.model);
  return with_context([&] { return printable(request.model.string()); },
                      [&] { return import_and_examine(*file, request); });
}

}  // namespace ingot::verify
