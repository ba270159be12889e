// Reading the declarations of globals, and their initializers.
#pragma once

#include "import/mlir/operation_parser.hpp"

namespace ingot::mlir::iree {

/// Adds one to the module, if it comes next.
bool accept_global(OperationParser& in, Module& module);

}  // namespace ingot::mlir::iree
