// ONNX's tensors carry no scales, so a port has those of the operators beside it.
#pragma once

#include "base/port_scales.hpp"
#include "import/onnx/scope.hpp"

namespace ingot::onnx {

/// Of the imported graph's integer ports. One has none if its scales aren't constants, are for
/// blocks, or differ between the nodes that read it.
ScalesByName port_scales(const GraphProto& proto, Scope& scope);

}  // namespace ingot::onnx
