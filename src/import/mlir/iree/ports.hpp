// IREE's lowering gives a function buffers for its ports, and may split it into a pair.
#pragma once

#include "import/mlir/syntax.hpp"

namespace ingot::mlir::iree {

/// Gives each buffer among the functions' arguments and results the type of the tensor in it, and
/// makes the asynchronous one of a pair private.
void unwrap_ports(Module& module);

}  // namespace ingot::mlir::iree
