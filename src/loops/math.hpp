#pragma once

#include <optional>

#include "loops/builder.hpp"

namespace ingot::loops {

/// Float32 exp, log, tanh, erf and the logistic function as branch-free vector code; nothing for
/// other operations.
///
/// exp and log are within 2 units in the last place, erf and the logistic function within 3, and
/// tanh within 8. NaN, the infinities and subnormals are right, except that the logistic function
/// is 0 below -88.3. The last three reach exactly 1.
std::optional<Register> inline_math(ScalarOp op, Register x);

/// A quicker float32 exp for a softmax, whose x is at most 0 or NaN. It is within 2e-7 of the true
/// value, and 0 below -88.
Register exp_of_negative(Register x);

}  // namespace ingot::loops
