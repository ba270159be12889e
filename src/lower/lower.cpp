#include "lower/lower.hpp"

#include "base/vectors.hpp"
#include "lower/updates.hpp"

namespace ingot::lower {
namespace {

using loops::Address;
using plan::Alias;

/// Where the inputs and outputs of a model's graph lie. Its outputs are the caller's, then the
/// next state, and then the new values of arguments. Each kind may alias an input, and they differ
/// only in who owns the memory.
class ModelLowering {
 public:
  ModelLowering(loops::Program& program, const Graph& graph, const Core& core)
      : program_(program),
        graph_(graph),
        core_(core),
        run_(program),
        plan_(plan_for(graph, core)),
        places_(graph.outputs().size()),
        holds_input_(graph.outputs().size()) {}

  void lower() {
    if (core_.is_microcontroller()) run_.traced = &graph_;
    inputs_ =
        transformed(sequence(0, program_.inputs.size()), [&](int i) { return run_.input(i); });
    for (const Alias& alias : plan_.aliases) {
      if (alias.output < program_.outputs.size() && alias.input < program_.inputs.size() &&
          !program_.inputs[alias.input].is_written)
        program_.outputs[alias.output].may_share = alias.input;
    }
    if (graph_.state_count() > 0) recall_state();
    lower_graph(run_, graph_, plan_, core_, inputs_,
                {.place = [&](int output) { return place(output); },
                 .holds_input = [&](const Alias& alias) { return holds_input(alias); },
                 .committed = committed_});
    if (graph_.state_count() > 0) run_.commit();
    replacements_.copy(run_, core_);
  }

 private:
  const TensorType& type_of(int output) const { return graph_.outputs()[output].value.type(); }
  static Sym bytes_in(const TensorType& type) { return product(type.shape) * size_of(type.dtype); }

  /// Lays tensors end to end. Returns their offsets, and then the end of the last.
  Shape offsets_of(const std::vector<int>& outputs) const {
    Shape offsets(1);
    for (const int output : outputs) {
      offsets.push_back(offsets.back() +
                        ceil_div(bytes_in(type_of(output)), core_.alignment()) * core_.alignment());
    }
    return offsets;
  }

  /// A call that fails must leave the state as it was, so it changes a draft, and the state only
  /// once nothing can fail. Scatters are then made a second time, in the state. That leaves the two
  /// equal, so the next call needn't copy the state into the draft.
  void recall_state() {
    const int first = program_.outputs.size();
    const std::vector<int> outputs = sequence(first, first + graph_.state_count());
    const Shape offsets = offsets_of(outputs);
    const auto [state, resumes] = run_.recall(offsets.back().constant().value());
    const auto input_of = [&](int output) -> int {
      return program_.inputs.size() + output - first;
    };

    std::vector<int> changed;
    for (const int output : outputs) {
      inputs_.push_back({state.buffer, offsets[output - first]});
      const Alias* alias = plan_.find_update(output, input_of(output));
      if (alias && alias->updates.empty()) {
        share(output, input_of(output));
      } else {
        changed.push_back(output);
      }
    }

    const Shape drafts = offsets_of(changed);
    const loops::BufferId draft =
        run_.reserve(run_.add_arenas(1), drafts.back(), resumes * drafts.back()).buffer;
    for (int i = 0; const int output : changed) {
      places_[output] = Address{draft, drafts[i++]};
      const Alias* alias = plan_.find_update(output, input_of(output));
      if (alias && alias->is_repeatable) {
        holds_input_[output] = resumes;
        committed_.push_back(*alias);
      } else {
        replacements_.add(type_of(output), *places_[output], inputs_[input_of(output)]);
      }
    }
  }

  void share(int output, int input) {
    places_[output] = inputs_[input];
    holds_input_[output] = 1;
  }

  void place_argument(int output) {
    const int input = graph_.updated().end()[output - std::ssize(graph_.outputs())];
    if (plan_.find_update(output, input) || contains(plan_.overwriting, output))
      return share(output, input);
    places_[output] = run_.reserve(run_.add_arenas(1), bytes_in(type_of(output)));
    replacements_.add(type_of(output), *places_[output], inputs_[input]);
  }

  Address place(int output) {
    if (output < program_.outputs.size()) {
      places_[output] = run_.provide_output(output);
    } else if (!places_[output]) {
      place_argument(output);
    }
    return *places_[output];
  }

  loops::Register holds_input(const Alias& alias) {
    if (alias.output >= program_.outputs.size() || !program_.outputs[alias.output].may_share)
      return run_.test(holds_input_[alias.output] - 1);
    // The runtime has refused any other overlap. An empty input may point anywhere, though.
    return equal(run_.address_of(*places_[alias.output]), run_.address_of(inputs_[alias.input])) &
           run_.test(bytes_in(graph_.inputs()[alias.input].value.type()) - 1);
  }

  loops::Program& program_;
  const Graph& graph_;
  const Core& core_;
  RunBuilder run_;
  plan::Plan plan_;
  Addresses inputs_;
  /// For each output: its memory, and 1 if that is known to hold its input, or else 0.
  std::vector<std::optional<Address>> places_;
  Shape holds_input_;
  std::vector<Alias> committed_;
  Replacements replacements_;
};

}  // namespace

loops::Program to_program(const Graph& graph, const Core& core) {
  loops::Program program;
  const auto port = [](const NamedValue& x) {
    return loops::Program::Port{x.name, x.value.type()};
  };
  program.inputs =
      transformed(part(graph.inputs(), 0, graph.inputs().size() - graph.state_count()), port);
  program.outputs =
      transformed(part(graph.outputs(), 0,
                       graph.outputs().size() - graph.state_count() - graph.updated().size()),
                  port);
  for (const int input : graph.updated()) program.inputs[input].is_written = true;
  for (const auto& input : program.inputs) {
    for (const Sym& size : input.type.shape) {
      if (size.atom()) program.dims.add(size.atom()->name);
    }
  }
  program.input_dim_count = program.dims.names().size();
  program.draws = !graph.random_key().empty();
  for (const Sym& digit : graph.random_key()) program.dims.add(digit.atom()->name);
  ModelLowering(program, graph, core).lower();
  return program;
}

}  // namespace ingot::lower
