// Integers that depend on sizes and counters alone are computed as Syms, which can be reasoned
// with.
#pragma once

#include <optional>
#include <vector>

#include "base/scalar_op.hpp"
#include "base/sym.hpp"

namespace ingot::kernels {

/// Such expressions can be added and multiplied as Syms, which don't wrap.
bool is_modest(const std::optional<Sym>& x, int bits);

std::optional<Sym> exact_result(ScalarOp op, const std::vector<std::optional<Sym>>& operands);

}  // namespace ingot::kernels
