#pragma once

#include <functional>

#include "import/mlir/syntax.hpp"

namespace ingot::mlir::iree {

/// The function that an operation calls. Null if it is no call, or if that function is missing or
/// has not been visited, as in a recursion; the import refuses those.
using Callee = std::function<const Function*(const Operation&)>;

/// Visits each function once, after those that it calls.
void visit_callees_first(Module& module,
                         const std::function<void(Function&, const Callee&)>& visit);

}  // namespace ingot::mlir::iree
