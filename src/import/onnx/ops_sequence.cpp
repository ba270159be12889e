#include "import/onnx/operators.hpp"

namespace ingot::onnx {

Family sequence_operators() { return {}; }

}  // namespace ingot::onnx
