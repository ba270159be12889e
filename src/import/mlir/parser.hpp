#pragma once

#include <functional>

#include "import/mlir/syntax.hpp"

namespace ingot::mlir {

/// Only the operations that `is_known` are read past their names, unless they have the generic
/// form.
std::vector<Module> parse(std::string_view text, const Lines& lines,
                          const std::function<bool(std::string_view name)>& is_known);

}  // namespace ingot::mlir
