#include "import/onnx/operators.hpp"

namespace ingot::onnx {

Family selection_operators() { return {}; }

}  // namespace ingot::onnx
