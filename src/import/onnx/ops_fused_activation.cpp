#include "import/onnx/operators.hpp"

namespace ingot::onnx {

Family fused_activation_operators() { return {}; }

}  // namespace ingot::onnx
