// A variable is a global that something stores to. A graph has no memory to store in, so variables
// become ordinary values, which calls, branches and loops take and give.
#pragma once

#include "import/mlir/syntax.hpp"

namespace ingot::mlir::iree {

/// Of a load or a store.
std::string_view global_named_by(const Operation& operation);

/// Afterwards a variable's load has its value as an operand, and a store has the new one as its
/// result. Fills in each function's `variables` and `changed`.
void pass_variables_as_values(Module& module, const Lines& lines);

}  // namespace ingot::mlir::iree
