#include "import/onnx/operators.hpp"

namespace ingot::onnx {

Family quantized_operators() { return {}; }

}  // namespace ingot::onnx
