#include "import/onnx/operators.hpp"

namespace ingot::onnx {

Family control_operators() { return {}; }

}  // namespace ingot::onnx
