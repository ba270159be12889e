#include "import/onnx/port_scales.hpp"

#include "base/vectors.hpp"
#include "graph/static_values.hpp"

namespace ingot::onnx {
namespace {

/// These give elements of their first input as they are.
constexpr auto kKeepingOperators = std::to_array<std::string_view>(
    {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "MaxPool",
     "NhwcMaxPool", "DepthToSpace", "SpaceToDepth"});

/// A node's input at `position` is a scale, and the next its zero point.
struct ScaleOperand {
  size_t position;
  /// If there are several.
  int64_t axis = 1;
};

int64_t attribute_or(const NodeProto& node, std::string_view name, int64_t otherwise) {
  const auto found = std::ranges::find(node.attributes, name, &AttributeProto::name);
  return found == node.attributes.end() ? otherwise : found->i;
}

bool is_qlinear(const NodeProto& node) {
  return (node.domain.empty() || node.domain == "com.microsoft") &&
         (node.op_type.starts_with("QLinear") || node.op_type == "QGemm");
}

std::optional<ScaleOperand> scale_of_input(const NodeProto& node, size_t input) {
  const std::string_view type = node.op_type;
  if (type == "DequantizeLinear" && input == 0)
    return ScaleOperand{1, attribute_or(node, "axis", 1)};
  if (!is_qlinear(node)) return std::nullopt;
  const bool is_data = type == "QLinearConcat" ? input % 3 == 2
                       : type == "QLinearWhere"
                           ? input == 1 || input == 4
                           : input == 0 || (input == 3 && node.inputs.size() > 5);
  if (!is_data) return std::nullopt;
  const bool is_turned = attribute_or(node, input == 0 ? "transA" : "transB", 0) != 0;
  return ScaleOperand{input + 1, type == "QLinearConv" ? 0 : (input == 0) != is_turned ? -2 : -1};
}

std::optional<ScaleOperand> scale_of_output(const NodeProto& node) {
  const std::string_view type = node.op_type;
  if (type == "QuantizeLinear") return ScaleOperand{1, attribute_or(node, "axis", 1)};
  if (!is_qlinear(node)) return std::nullopt;
  return ScaleOperand{type == "QLinearConcat"                     ? 0U
                      : type == "QLinearWhere" || type == "QGemm" ? 7U
                      : node.inputs.size() > 5                    ? 6U
                                                                  : 3U};
}

class ScaleSearch {
 public:
  ScaleSearch(const GraphProto& proto, Scope& scope) : scope_(scope) {
    for (const NodeProto& node : proto.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i)
        readers_[node.inputs[i]].emplace_back(&node, i);
      if (!node.outputs.empty()) writers_[node.outputs[0]] = &node;
    }
  }

  PortScales of_input(const NamedValue& port) {
    std::vector<PortScales> found;
    std::vector<std::string_view> names{port.name};
    for (size_t next = 0; next < names.size(); ++next) {
      for (const auto& [node, input] : readers_[names[next]]) {
        if (const auto operand = scale_of_input(*node, input))
          found.push_back(read(*node, *operand, port.value, next > 0));
        if (input == 0 && keeps_elements(*node) && !contains(names, node->outputs[0]))
          names.push_back(node->outputs[0]);
      }
    }
    return !found.empty() && std::ranges::count(found, found[0]) == found.size() ? found[0]
                                                                                 : PortScales{};
  }

  PortScales of_output(const NamedValue& port) {
    std::string_view name = port.name;
    for (size_t moves = 0; writers_.contains(name) && moves <= writers_.size(); ++moves) {
      const NodeProto& node = *writers_[name];
      if (const auto operand = scale_of_output(node))
        return read(node, *operand, port.value, moves > 0);
      if (!keeps_elements(node)) break;
      name = node.inputs[0];
    }
    return {};
  }

 private:
  static bool keeps_elements(const NodeProto& node) {
    return contains(kKeepingOperators, node.op_type) && !node.inputs.empty() &&
           !node.outputs.empty() && !node.outputs[0].empty();
  }

  /// None unless it is a constant. An input that is left out is a lone 0.
  std::optional<Tensor> constant_at(const NodeProto& node, size_t position) {
    if (position >= node.inputs.size() || node.inputs[position].empty()) {
      Tensor zero(DType::I64, {});
      set_element(zero, 0, {DType::I64, 0});
      return zero;
    }
    const std::optional<AnyTensor> x = as_tensor(scope_.find(node.inputs[position]));
    return x && x->value ? scope_.graph().statics().tensor(x->value) : std::nullopt;
  }

  /// Once its elements have moved, a port's axes aren't those of the node.
  PortScales read(const NodeProto& node, ScaleOperand operand, Value port, bool has_moved) {
    const std::optional<Tensor> scales = constant_at(node, operand.position);
    const std::optional<Tensor> zeros = constant_at(node, operand.position + 1);
    if (!scales || !zeros || !is_float(scales->dtype()) || !is_integer(zeros->dtype()) ||
        (zeros->size() != 1 && zeros->size() != scales->size()))
      return {};
    PortScales found;
    if (scales->size() != 1) {
      const int64_t axis = operand.axis + (operand.axis < 0 ? port.rank() : 0);
      if (has_moved || axis < 0 || axis >= port.rank() || port.shape()[axis] != scales->size() ||
          attribute_or(node, "block_size", 0) != 0)
        return {};
      found.axis = axis;
    }
    for (int64_t i = 0; i < scales->size(); ++i) {
      found.scales.push_back(static_cast<float>(get_element(*scales, i).to_double()));
      found.zero_points.push_back(get_element(*zeros, i % zeros->size()).to_int());
    }
    return found;
  }

  Scope& scope_;
  std::map<std::string_view, std::vector<std::pair<const NodeProto*, size_t>>> readers_;
  std::map<std::string_view, const NodeProto*> writers_;
};

}  // namespace

ScalesByName port_scales(const GraphProto& proto, Scope& scope) {
  ScalesByName scales;
  const auto quantizes = [](const NodeProto& x) {
    return is_qlinear(x) || x.op_type.ends_with("uantizeLinear");
  };
  if (std::ranges::none_of(proto.nodes, quantizes)) return scales;
  ScaleSearch search(proto, scope);
  for (const NamedValue& port : scope.graph().outputs()) {
    if (is_integer(port.value.dtype())) scales[port.name] = search.of_output(port);
  }
  for (const NamedValue& port : scope.graph().inputs()) {
    if (is_integer(port.value.dtype())) scales[port.name] = search.of_input(port);
  }
  return scales;
}

}  // namespace ingot::onnx
