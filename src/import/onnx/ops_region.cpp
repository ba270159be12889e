#include "import/onnx/operators.hpp"

namespace ingot::onnx {

Family region_operators() { return {}; }

}  // namespace ingot::onnx
