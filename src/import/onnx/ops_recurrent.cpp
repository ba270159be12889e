#include "import/onnx/operators.hpp"

namespace ingot::onnx {

Family recurrent_operators() { return {}; }

}  // namespace ingot::onnx
