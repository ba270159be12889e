#include "import/tflite/import.hpp"
#include "import/interface/state.hpp"

#include <cstring>
#include <set>

#include "base/complex.hpp"
#include "base/text.hpp"
#include "graph/static_values.hpp"
#include "import/interface/inputs.hpp"
#include "import/tflite/operators.hpp"

namespace ingot::tflite {
namespace {

Declarations declarations_of(const Subgraph& subgraph) {
  const auto declare = [&](int index) {
    const TensorEntry& tensor = subgraph.tensors[index];
    const DType type = tensor.is_complex() ? complex_type(tensor.dtype()) : tensor.dtype();
    return Declaration{tensor.name, type, {{tensor.shape.begin(), tensor.shape.end()}}};
  };
  return {.inputs = transformed(subgraph.inputs, declare),
          .outputs = transformed(subgraph.outputs, declare),
          .metadata = {.graph_name = subgraph.name}};
}

std::set<std::string> complex_ports_of(const Subgraph& subgraph) {
  std::set<std::string> names;
  for (const int index : joined(subgraph.inputs, subgraph.outputs)) {
    if (subgraph.tensors[index].is_complex()) names.insert(subgraph.tensors[index].name);
  }
  return names;
}

ScalesByName scales_of_ports(const Subgraph& subgraph) {
  ScalesByName all;
  for (const int index : joined(subgraph.inputs, subgraph.outputs)) {
    const TensorEntry& tensor = subgraph.tensors[index];
    const size_t count = tensor.scales.size();
    const bool fits = count == 1 || (tensor.axis >= 0 && tensor.axis < tensor.shape.size() &&
                                     tensor.shape[tensor.axis] == count);
    if (count == 0 || !fits || !is_integer(tensor.dtype())) continue;
    PortScales& port =
        all[tensor.name] = {tensor.scales, tensor.zero_points, count > 1 ? tensor.axis : 0};
    port.zero_points.resize(count, tensor.zero_points.empty() ? 0 : tensor.zero_points[0]);
  }
  return all;
}

/// `verify` knows a complex tensor only as its parts, and gives it so.
ImportOptions with_complex_constants(ImportOptions options, const Subgraph& subgraph) {
  for (const std::string& name : complex_ports_of(subgraph)) {
    const auto given = options.constants.find(name);
    if (given == options.constants.end()) continue;
    Tensor& x = given->second;
    if (x.dtype() != part_type(complex_type(x.dtype())) || x.shape().empty() ||
        x.shape().back() != 2)
      continue;
    x = {complex_type(x.dtype()), part(x.shape(), 0, x.shape().size() - 1), x.data(),
         std::make_shared<Tensor>(x)};
  }
  return options;
}

Values initial_values(const Context& context, Graph& graph) {
  return transformed(context.variables.initial,
                     [&](const Tensor& x) { return constant(graph, x); });
}

/// What CALL_ONCE runs before the first call is run now.
void initialize_variables(Context& context) {
  std::set<int> done;
  for (const Subgraph& subgraph : context.model.subgraphs) {
    for (const OperatorEntry& op : subgraph.operators) {
      if (op.name != "CALL_ONCE" || !done.insert(op.options.get<int32_t>(0)).second) continue;
      Graph graph;
      Scope scope(context, op.options.get<int32_t>(0), graph, initial_values(context, graph));
      scope.run({});
      context.variables.initial = transformed(scope.variables, [&](Value x) {
        const std::optional<Tensor> value = graph.statics().tensor(x);
        if (!value) fail("CALL_ONCE must give variables their values without branches or loops");
        return *value;
      });
    }
  }
}

Value toggled(Value x, const Tensor& initial) {
  if (initial.size() == 0) return x;
  const std::span<const std::byte> all = initial.bytes();
  const size_t size = size_of(x.dtype());
  const bool is_uniform = std::memcmp(all.data(), all.data() + size, all.size() - size) == 0;
  return ingot::toggled(
      x, is_uniform ? x.literal(get_element(initial, 0)) : constant(x.graph(), initial));
}

std::shared_ptr<const Graph> import_subgraph(Context& context, int index,
                                             const ImportOptions& options) {
  const Subgraph& subgraph = context.model.subgraphs[index];
  if (subgraph.outputs.empty() && context.variables.initial.empty())
    fail("the model has no outputs");
  const auto graph = std::make_shared<Graph>();
  const Contents inputs = transformed(add_inputs(*graph, declarations_of(subgraph), options),
                                      [](const NamedValue& x) { return Content(x.value); });
  const std::vector<Tensor>& initial = context.variables.initial;
  const Values variables =
      options.forgets_state
          ? initial_values(context, *graph)
          : transformed(initial, [&](const Tensor& x) {
              return toggled(graph->add_input("", {x.dtype(), to_shape(x.shape())}), x);
            });

  Scope scope(context, index, *graph, variables, options.on_tensor);
  scope.run(inputs);
  std::set<int> added;
  for (const int output : subgraph.outputs) {
    if (added.insert(output).second)
      graph->add_output(subgraph.tensors[output].name, scope.value(output));
  }
  if (options.forgets_state) return graph;
  const size_t first = graph->inputs().size() - initial.size();
  for (size_t i = 0; i < initial.size(); ++i) {
    // Toggling twice would hide that the variable is unchanged, and needs no copy.
    graph->add_output("", scope.variables[i] == variables[i]
                              ? graph->inputs()[first + i].value
                              : toggled(scope.variables[i], initial[i]));
  }
  graph->set_state_count(initial.size());
  return graph;
}

}  // namespace

Declarations read_declarations(const Model& model) {
  Declarations declared = declarations_of(model.subgraphs[0]);
  declared.metadata.description = model.description;
  if (model.subgraphs[0].has_nameless_output) declared.outputs[0].name.clear();
  return declared;
}

ImportedFunctions import_model(const Model& model, const std::shared_ptr<const void>& owner,
                               const ImportOptions& options) {
  check_operators(model);
  Context context{model, owner, Variables(model)};
  context.added_seed = options.added_seed;
  initialize_variables(context);

  std::map<int, std::shared_ptr<const Graph>> graphs{
      {0, import_subgraph(context, 0, with_complex_constants(options, model.subgraphs[0]))}};
  ImportedFunctions functions{{"main", graphs[0], {}, {}, complex_ports_of(model.subgraphs[0])}};
  functions[0].scales = scales_of_ports(model.subgraphs[0]);
  if (model.subgraphs[0].has_nameless_output)
    functions[0].output_names[graphs[0]->outputs()[0].name] = "";
  std::set<std::string> names{"main"};
  for (auto [name, subgraph, inputs, outputs] : model.signatures) {
    if (!graphs.contains(subgraph)) {
      graphs[subgraph] = with_context(
          [&] { return "signature " + quote(name); },
          [&] {
            return import_subgraph(context, subgraph, {.forgets_state = options.forgets_state});
          });
    }
    while (name.empty() || !names.insert(name).second) name += '_';
    functions.push_back(
        {name, graphs[subgraph], inputs, outputs, complex_ports_of(model.subgraphs[subgraph])});
    functions.back().scales = scales_of_ports(model.subgraphs[subgraph]);
  }
  return functions;
}

}  // namespace ingot::tflite
