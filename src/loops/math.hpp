#pragma once

#include <optional>

#include "loops/builder.hpp"

namespace ingot::loops {

/// Float32 exp, log, tanh and erf as branch-free vector code; nothing for other operations.
///
/// exp and log are within 2 units in the last place, and tanh and erf within 8. NaN, the infinities
/// and subnormals are right, and tanh and erf reach exactly 1.
std::optional<Register> inline_math(ScalarOp op, Register x);

}  // namespace ingot::loops
