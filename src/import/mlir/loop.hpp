#pragma once

#include "import/mlir/op.hpp"

namespace ingot::mlir {

/// Imports a stablehlo.while or a tosa.while_loop.
Items loop_op(Op& op);

}  // namespace ingot::mlir
