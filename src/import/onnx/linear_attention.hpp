#pragma once

#include "import/onnx/op.hpp"

namespace ingot::onnx {

/// Attention whose past is one matrix for each head, which each token updates and then reads.
Values linear_attention_op(Op& op);

}  // namespace ingot::onnx
