#include "import/onnx/scope.hpp"

#include <unordered_set>

#include "graph/not_static.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/order.hpp"

namespace ingot::onnx {

Scope::Scope(Context& context, Graph& graph, int opset, Observer on_tensor)
    : context_(context), graph_(graph), opset_(opset), on_tensor_(std::move(on_tensor)) {}

Scope::Scope(Scope& parent, Body* body)
    : context_(parent.context_),
      graph_(body ? body->graph() : parent.graph_),
      opset_(parent.opset_),
      parent_(&parent),
      body_(body),
      call_(parent.call_) {}

std::vector<const NodeProto*> Scope::path() const {
  auto nodes = parent_ ? parent_->path() : std::vector<const NodeProto*>();
  if (current_) nodes.push_back(current_);
  return nodes;
}

void Scope::define(std::string_view name, Item item) {
  if (const auto* value = std::get_if<Value>(&item); value && on_tensor_) on_tensor_(name, *value);
  if (!items_.emplace(name, std::move(item)).second) fail("{} is defined twice", quote(name));
}

Item Scope::find(std::string_view name) {
  if (name.empty()) return Value();
  if (const auto found = items_.find(name); found != items_.end()) return found->second;
  if (!parent_ || !sees_parent_) {
    fail("{} is not defined by any input, initialiser or node", quote(name));
  }
  Item outer = parent_->find(name);
  if (!body_) return outer;
  return std::visit(
      Overloaded{[&](Value x) -> Item { return x ? body_->capture(x) : x; },
                 [&](const Sequence& x) -> Item { return Sequence{body_->capture(x.tensors)}; }},
      outer);
}

Value Scope::find_tensor(std::string_view name, std::string_view what) {
  const Item item = find(name);
  const auto* value = std::get_if<Value>(&item);
  if (!value || !*value) fail("{} that is not a tensor is not supported", what);
  return *value;
}

void Scope::add_initializers(const GraphProto& proto) {
  std::unordered_set<std::string_view> given;
  for (const auto& [name, item] : items_) given.insert(name);
  const auto add = [&](std::string_view name, const auto& tensor) {
    if (given.contains(name)) return;
    define(name, constant(graph_, with_context([&] { return "initialiser " + quote(name); },
                                               [&] { return context_.tensors.read(tensor); })));
  };
  for (const TensorProto& tensor : proto.initializers) add(tensor.name, tensor);
  for (const SparseTensorProto& tensor : proto.sparse_initializers) add(tensor.values.name, tensor);
}

void Scope::add_nodes(std::span<const NodeProto> nodes) {
  const OriginRef enclosing = graph_.origin();
  for (const NodeProto* node : topological_order(nodes)) {
    check_node_count(++context_.nodes_imported);
    current_ = node;
    const auto origin = std::make_shared<const Origin>(origin_of(*node));
    // The names inside a function are the same for all its calls, so the call's says more.
    if (!call_) graph_.set_origin(origin);
    with_context([&] { return origin->str(); },
                 [&] {
                   std::vector<Item> results =
                       call_ ? add_node(call_->resolve(*node)) : add_node(*node);
                   for (size_t position = 0; position < node->outputs.size(); ++position) {
                     const std::string_view name = node->outputs[position];
                     if (name.empty()) continue;
                     if (position >= results.size()) {
                       fail("output {} ({}) is not supported; export the model for inference",
                            position, quote(name));
                     }
                     define(name, std::move(results[position]));
                   }
                 });
  }
  graph_.set_origin(enclosing);
}

std::vector<Item> Scope::add_node(const NodeProto& node) {
  std::vector<Item> inputs =
      transformed(node.inputs, [&](std::string_view name) { return find(name); });
  if (const FunctionProto* function = context_.functions.find(node))
    return call(*function, node, inputs);
  // An If takes an error in one arm for a condition on its sizes, which an unknown name is not.
  for (const std::string_view name : names_read(node)) find(name);
  Op op(*this, node, std::move(inputs));
  try {
    return build(op);
  } catch (const OpenSize& open) {
    fail_not_static(open.what(), inputs_behind({}, {open.size}));
  }
}

std::vector<Item> Scope::call(const FunctionProto& function, const NodeProto& node,
                              const std::vector<Item>& arguments) {
  if (arguments.size() > function.inputs.size() || node.outputs.size() > function.outputs.size()) {
    fail("the function has only {} inputs and {} outputs", function.inputs.size(),
         function.outputs.size());
  }
  Scope inner(*this, nullptr);
  inner.sees_parent_ = false;
  inner.call_ = {&function, &node};
  inner.opset_ = standard_opset(function.opsets).value_or(opset_);
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    inner.define(function.inputs[i], i < arguments.size() ? arguments[i] : Value());
  }
  inner.add_nodes(function.nodes);
  return transformed(function.outputs, [&](std::string_view name) { return inner.find(name); });
}

Values Scope::add_subgraph(const GraphProto& proto, Body* body, const Values& inputs) {
  Scope inner(*this, body);
  for (size_t i = 0; i < inputs.size() && i < proto.inputs.size(); ++i)
    inner.define(proto.inputs[i].name, inputs[i]);
  inner.add_initializers(proto);
  const auto is_defined = [&](const ValueInfoProto& x) { return inner.items_.contains(x.name); };
  if (inputs.size() > proto.inputs.size() || !std::ranges::all_of(proto.inputs, is_defined)) {
    fail("its subgraph must have {} inputs, but has {}", inputs.size(), proto.inputs.size());
  }
  inner.add_nodes(proto.nodes);
  return transformed(proto.outputs, [&](const ValueInfoProto& x) {
    return inner.find_tensor(x.name, "a subgraph's output");
  });
}

std::set<std::string> Scope::inputs_behind(const Values& values, const Shape& sizes) const {
  if (parent_ && !body_) return parent_->inputs_behind(values, sizes);
  const Sources sources = sources_of(graph_, values, sizes);
  std::set<std::string> names;
  Values outer_values;
  for (const int position : sources.inputs) {
    // The carried values come before the captured ones.
    const size_t from_end = graph_.inputs().size() - position;
    if (!body_) {
      names.insert(graph_.inputs()[position].name);
    } else if (from_end <= body_->captured().size()) {
      outer_values.push_back(*(body_->captured().end() - from_end));
    }
  }
  return body_ ? parent_->inputs_behind(outer_values, sources.sizes) : names;
}

}  // namespace ingot::onnx
