// The activation functions that RNN, GRU and LSTM name in their attributes.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "import/onnx/op.hpp"

namespace ingot::onnx {

using GateActivations = std::vector<std::function<Value(Value)>>;

/// The functions of each direction in turn, with the node's `clip`. `defaults` are those of one.
GateActivations gate_activations(Op& op, const std::vector<std::string_view>& defaults,
                                 int directions);

}  // namespace ingot::onnx
