#include "import/onnx/operators.hpp"

namespace ingot::onnx {

Family fused_attention_operators() { return {}; }

}  // namespace ingot::onnx
