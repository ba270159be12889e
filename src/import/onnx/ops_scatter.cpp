#include "import/onnx/operators.hpp"

namespace ingot::onnx {

Family scatter_operators() { return {}; }

}  // namespace ingot::onnx
