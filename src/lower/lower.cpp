#include "lower/lower.hpp"

#include "base/vectors.hpp"
#include "lower/graph.hpp"
#include "plan/stage.hpp"

namespace ingot::lower {
namespace {

/// A call writes the next state beside the last, and replaces that only once nothing can fail.
class State {
 public:
  State(RunBuilder& run, const Graph& graph, const Core& core)
      : run_(run),
        core_(core),
        values_(part(graph.inputs(), graph.inputs().size() - graph.state_count())) {
    if (values_.empty()) return;
    Sym bytes;
    Shape offsets;
    for (const auto& [name, x] : values_) {
      offsets.push_back(bytes);
      bytes +=
          ceil_div(product(x.shape()) * size_of(x.dtype()), core.alignment()) * core.alignment();
    }
    const loops::BufferId kept = run.recall(bytes.constant().value()).buffer;
    const loops::BufferId written = run.reserve(run.add_arenas(1), bytes).buffer;
    for (const Sym& offset : offsets) {
      last.push_back({kept, offset});
      next.push_back({written, offset});
    }
  }

  void advance() {
    Graph copies;
    for (const auto& [name, x] : values_) copies.add_output("", copies.add_input("", x.type()));
    lower_graph(run_, copies, core_, next, [&](int k) { return last[k]; });
  }

  Addresses last;
  Addresses next;

 private:
  RunBuilder& run_;
  const Core& core_;
  std::vector<NamedValue> values_;
};

/// Inputs that outputs replace. One that others may still read is written aside, and copied last.
class Updates {
 public:
  Updates(RunBuilder& run, const Graph& graph)
      : run_(run), graph_(graph), uses_(count_uses(graph)) {}

  loops::Address place(int update) {
    const Value next =
        graph_.outputs()[graph_.outputs().size() - graph_.updated().size() + update].value;
    loops::Address own = run_.input(graph_.updated()[update]);
    const bool is_own = plan::updates_in_place(next, uses_) &&
                        next.node().operands[0] == graph_.inputs()[graph_.updated()[update]].value;
    if (is_own) return own;
    copies_.add_output("", copies_.add_input("", next.type()));
    targets_.push_back(own);
    return aside_.emplace_back(
        run_.reserve(run_.add_arenas(1), product(next.shape()) * size_of(next.dtype())));
  }

  void finish(const Core& core) {
    lower_graph(run_, copies_, core, aside_, [&](int k) { return targets_[k]; });
  }

 private:
  RunBuilder& run_;
  const Graph& graph_;
  std::vector<int> uses_;
  Graph copies_;
  Addresses aside_;
  Addresses targets_;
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

  RunBuilder run(program);
  const Addresses inputs =
      transformed(sequence(0, program.inputs.size()), [&](int i) { return run.input(i); });
  State state(run, graph, core);
  Updates updates(run, graph);
  lower_graph(run, graph, core, joined(inputs, state.last), [&](int position) {
    const int later = position - program.outputs.size();
    return later < 0                     ? run.provide_output(position)
           : later < graph.state_count() ? state.next[later]
                                         : updates.place(later - graph.state_count());
  });
  state.advance();
  updates.finish(core);
  return program;
}

}  // namespace ingot::lower
