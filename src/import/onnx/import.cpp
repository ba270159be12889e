#include "import/onnx/import.hpp"

#include <set>
#include <unordered_map>

#include "import/onnx/inputs.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/order.hpp"

namespace ingot::onnx {
namespace {

constexpr int kNewestOpset = 27;

/// The version of the standard operators that the model uses.
int opset_of(const ModelProto& model) {
  // Operator sets came with version 3 of the format.
  if (model.opsets.empty() && model.ir_version < 3) return 1;
  if (model.opsets.empty()) fail("the ONNX file names no opset; it may be truncated");
  int64_t version = 0;
  for (const OperatorSetProto& opset : model.opsets) {
    if (opset.domain.empty()) version = std::max(version, opset.version);
  }
  if (version > kNewestOpset) {
    fail("opset {} is not supported; export the model with opset {} or older", version,
         kNewestOpset);
  }
  return static_cast<int>(version);
}

/// The values of one ONNX graph, by name.
class Scope {
 public:
  Scope(Context& context, const ImportOptions& options) : context_(context), options_(options) {}

  void define(std::string_view name, Value value) {
    if (!values_.emplace(name, value).second) fail("{} is defined twice", quote(name));
    if (options_.on_tensor) options_.on_tensor(name, value);
  }

  Value find(std::string_view name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) {
      fail("{} is not defined by any input, initialiser or node", quote(name));
    }
    return found->second;
  }

  /// Adds the initialisers, except those that `replaced` has a value for.
  void add_initializers(const GraphProto& proto, const std::map<std::string, Tensor>& replaced) {
    const auto add = [&](std::string_view name, const auto& tensor) {
      if (replaced.contains(std::string(name))) return;
      define(name,
             constant(context_.graph, with_context([&] { return "initialiser " + quote(name); },
                                                   [&] { return context_.tensors.read(tensor); })));
    };
    for (const TensorProto& tensor : proto.initializers) add(tensor.name, tensor);
    for (const SparseTensorProto& tensor : proto.sparse_initializers) {
      add(tensor.values.name, tensor);
    }
  }

  void add_nodes(const GraphProto& proto) {
    for (const NodeProto* node : topological_order(proto.nodes)) {
      const auto origin = std::make_shared<const Origin>(origin_of(*node));
      context_.graph.set_origin(origin);
      with_context([&] { return origin->str(); }, [&] { add_node(*node); });
    }
    context_.graph.set_origin(nullptr);
  }

 private:
  void add_node(const NodeProto& node) {
    Op op(context_, node, transformed(node.inputs, [&](std::string_view name) {
            return name.empty() ? Value() : find(name);
          }));
    const Values results = build(op);
    for (size_t position = 0; position < node.outputs.size(); ++position) {
      const std::string_view name = node.outputs[position];
      if (name.empty()) continue;
      if (position >= results.size()) {
        fail("output {} ({}) is not supported; export the model for inference", position,
             quote(name));
      }
      define(name, results[position]);
    }
  }

  Context& context_;
  const ImportOptions& options_;
  std::unordered_map<std::string_view, Value> values_;
};

void add_outputs(Graph& graph, const GraphProto& proto, const Scope& scope) {
  if (proto.outputs.empty()) fail("the model has no outputs");
  std::set<std::string_view> added;
  for (const ValueInfoProto& output : proto.outputs) {
    if (!added.insert(output.name).second) continue;
    with_context([&] { return "output " + quote(output.name); },
                 [&] {
                   const Value value = scope.find(output.name);
                   if (output.elem_type != 0 && element_type(output.elem_type) != value.dtype()) {
                     fail("it is declared as {}, but the model computes {}",
                          element_type(output.elem_type), value.dtype());
                   }
                   graph.add_output(std::string(output.name), value);
                 });
  }
}

}  // namespace

bool looks_like_model(std::span<const std::byte> bytes) { return starts_as_model(bytes); }

std::unique_ptr<Graph> import_model(std::span<const std::byte> bytes,
                                    const std::shared_ptr<const void>& owner,
                                    const ImportOptions& options) {
  const ModelProto model = read_model(bytes);
  if (!model.graph) fail("the ONNX file holds no graph; it may be truncated");
  const GraphProto& proto = *model.graph;
  const int opset = opset_of(model);
  check_operators(proto, opset);

  auto graph = std::make_unique<Graph>();
  Context context{*graph, opset, TensorReader(owner, ExternalData(options.folder))};
  Scope scope(context, options);
  for (const auto& [name, value] : add_inputs(*graph, proto, options)) scope.define(name, value);
  scope.add_initializers(proto, options.constants);
  scope.add_nodes(proto);
  add_outputs(*graph, proto, scope);
  return graph;
}

}  // namespace ingot::onnx
