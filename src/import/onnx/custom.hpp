// Nodes that stand for users' operators.
#pragma once

#include "graph/custom_operator.hpp"
#include "import/onnx/op.hpp"

namespace ingot::onnx {

/// By the node's type, in any domain. Null if there is none.
std::shared_ptr<const CustomOperator> find_custom(const CustomOperators& operators,
                                                  const NodeProto& node);

Values custom_op(Op& op, const std::shared_ptr<const CustomOperator>& custom);

}  // namespace ingot::onnx
