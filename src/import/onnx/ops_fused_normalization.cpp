#include "import/onnx/operators.hpp"

namespace ingot::onnx {

Family fused_normalization_operators() { return {}; }

}  // namespace ingot::onnx
