#include "import/onnx/functions.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace ingot::onnx {

Functions::Functions(std::span<const FunctionProto> functions) {
  for (const FunctionProto& function : functions) {
    if (!by_name_.try_emplace({function.domain, function.name, function.overload}, &function)
             .second) {
      fail("the function {} is defined twice", quote(function.name));
    }
  }
}

const FunctionProto* Functions::find(const NodeProto& node) const {
  const auto found = by_name_.find({node.domain, node.op_type, node.overload});
  return found == by_name_.end() ? nullptr : found->second;
}

NodeProto FunctionCall::resolve(NodeProto node) const {
  for (AttributeProto& attribute : node.attributes) {
    for (const auto* given : {&caller->attributes, &function->defaults}) {
      const auto found = std::ranges::find(*given, attribute.reference, &AttributeProto::name);
      if (attribute.reference.empty() || found == given->end()) continue;
      const std::string_view name = attribute.name;
      attribute = *found;
      attribute.name = name;
    }
  }
  // Where neither the call nor the function gives a value, the operator's own default holds.
  std::erase_if(node.attributes, [](const AttributeProto& x) { return !x.reference.empty(); });
  return node;
}

std::optional<int> standard_opset(std::span<const OperatorSetProto> opsets) {
  std::optional<int> version;
  for (const OperatorSetProto& opset : opsets) {
    if (!opset.domain.empty()) continue;
    if (opset.version > kNewestOpset) {
      fail("opset {} is not supported; export the model with opset {} or older", opset.version,
           kNewestOpset);
    }
    version = std::max<int64_t>(version.value_or(0), opset.version);
  }
  return version;
}

void check_node_count(int64_t count) {
  if (count > kMaxNodes) {
    fail("with its functions and loops written out, the model is past the limit of {} nodes",
         kMaxNodes);
  }
}

}  // namespace ingot::onnx
