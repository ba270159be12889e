#include "schedule/lower.hpp"

#include "base/vectors.hpp"
#include "schedule/lower_graph.hpp"

namespace ingot::schedule {

loops::Program lower(const Graph& graph, const Target& target) {
  loops::Program program;
  const auto port = [](const NamedValue& x) {
    return loops::Program::Port{x.name, x.value.type()};
  };
  program.inputs = transformed(graph.inputs(), port);
  program.outputs = transformed(graph.outputs(), port);
  for (const auto& input : program.inputs) {
    for (const Sym& size : input.type.shape) {
      if (size.atom()) program.dims.add(size.atom()->name);
    }
  }
  program.input_dim_count = program.dims.names().size();

  RunBuilder run(program);
  const Addresses inputs =
      transformed(sequence(0, program.inputs.size()), [&](int i) { return run.input(i); });
  lower_graph(run, graph, target, inputs,
              [&](int position) { return run.provide_output(position); });
  return program;
}

}  // namespace ingot::schedule
