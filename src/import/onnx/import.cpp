#include "import/onnx/import.hpp"

#include <set>

#include "import/interface/inputs.hpp"
#include "import/interface/ports.hpp"
#include "import/onnx/declarations.hpp"
#include "import/onnx/edge.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/port_scales.hpp"
#include "import/onnx/strings.hpp"

namespace ingot::onnx {
namespace {

/// The version of the standard operators that the model uses.
int opset_of(const ModelProto& model) {
  // Operator sets came with version 3 of the format.
  if (model.opsets.empty() && model.ir_version < 3) return 1;
  if (model.opsets.empty()) fail("the ONNX file names no opset; it may be truncated");
  return standard_opset(model.opsets).value_or(0);
}

void define_inputs(const GraphProto& proto, const ImportOptions& options, Scope& scope) {
  Declarations declared = read_inputs(proto);
  scope.context().arm_sizes.separate(proto, options, declared);
  std::map<std::string, Value> ports;
  for (const auto& [name, value] : add_inputs(scope.graph(), declared, options))
    ports[name] = value;
  // The scope refers to its names, so they must be the model's own bytes.
  std::set<std::string_view> names;
  for (const ValueInfoProto& input : proto.inputs) names.insert(input.name);
  for (const Declaration& input : joined(declared.inputs, declared.optional_inputs)) {
    if (!ports.contains(port::name(input.name, port::elements(input.structure)))) continue;
    scope.define(*names.find(input.name),
                 with_context([&] { return "input " + quote(input.name); },
                              [&] { return item_from_ports(input, ports); }));
  }
}

void add_outputs(Graph& graph, const GraphProto& proto, Scope& scope) {
  if (proto.outputs.empty()) fail("the model has no outputs");
  std::set<std::string_view> added;
  std::set<std::string> ports;
  const auto add = [&](const ValueInfoProto& output) {
    for (auto& [name, value] :
         output_ports(graph, declaration_of(output), scope.find(output.name))) {
      if (!ports.insert(name).second) fail("another output needs the name {} too", quote(name));
      graph.add_output(std::move(name), value);
    }
  };
  for (const ValueInfoProto& output : proto.outputs) {
    if (added.insert(output.name).second)
      with_context([&] { return "output " + quote(output.name); }, [&] { add(output); });
  }
}

}  // namespace

bool looks_like_model(std::span<const std::byte> bytes) { return starts_as_model(bytes); }

std::unique_ptr<Graph> import_model(std::span<const std::byte> bytes,
                                    const std::shared_ptr<const void>& owner,
                                    const ImportOptions& options, ScalesByName* scales) {
  const ModelProto model = read_model(bytes);
  if (!model.graph) fail("the ONNX file holds no graph; it may be truncated");
  const GraphProto& proto = *model.graph;
  const int opset = opset_of(model);
  Context context{TensorReader(owner, ExternalData(options.folder, options.files)),
                  Functions(model.functions),
                  options.operators,
                  options.added_seed,
                  model.opsets,
                  options.widens_halves,
                  options.wrong_guesses,
                  strings_of(model)};
  check_distinct_names(options.operators);
  check_operators(proto, context);

  auto graph = std::make_unique<Graph>();
  Scope scope(context, *graph, opset, options.on_tensor);
  define_inputs(proto, options, scope);
  scope.add_initializers(proto);
  try {
    scope.add_nodes(proto);
  } catch (const NotStatic&) {
    throw;
  } catch (const UserError& error) {
    // A model that was traced with one match may be valid only where its last Squeeze finds a 1.
    const int last = std::ssize(context.guessed_sizes);
    if (last > 0 && !context.wrong_guesses.contains(last)) {
      throw NotStatic(fmt::format("{}; a Squeeze's rank depends on data, so give it axes, or {}",
                                  error.what(), kGuessAdvice),
                      Cause{Cause::Kind::WrongGuess, last});
    }
    if (!context.has_guessed) throw;
    throw NotStatic(fmt::format(
        "{}; an If's rank depends on sizes, so fix them with --input-shapes", error.what()));
  }
  add_outputs(*graph, proto, scope);
  if (scales) *scales = port_scales(proto, scope);
  return graph;
}

}  // namespace ingot::onnx
