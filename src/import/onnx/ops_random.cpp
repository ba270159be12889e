#include "import/onnx/operators.hpp"

namespace ingot::onnx {

Family random_operators() { return {}; }

}  // namespace ingot::onnx
