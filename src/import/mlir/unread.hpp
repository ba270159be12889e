#pragma once

#include "import/mlir/syntax.hpp"

namespace ingot::mlir {

/// After an operation's import, refuses each attribute that it passed over and that could matter.
void refuse_unread_attributes(const Operation& operation);

}  // namespace ingot::mlir
