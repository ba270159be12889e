#include "import/onnx/operators.hpp"

namespace ingot::onnx {

Family signal_operators() { return {}; }

}  // namespace ingot::onnx
