#pragma once

#include "import/onnx/op.hpp"

namespace ingot::onnx {

/// For each class of each image, it takes time in proportion to the boxes that it selects times
/// those that pass the threshold, and memory in proportion to the boxes.
Value non_max_suppression_op(Op& op);

}  // namespace ingot::onnx
