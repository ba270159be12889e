// What StableHLO's operations mean for quantised tensors, whose items hold the stored integers.
#pragma once

#include "import/mlir/op.hpp"

namespace ingot::mlir {

/// Whether it is one of StableHLO's, with a quantised operand or result.
bool is_quantized(const Op& op);

/// `import` builds the operation for plain tensors.
Items build_quantized(Op& op, const std::function<Items(Op&)>& import);

}  // namespace ingot::mlir
