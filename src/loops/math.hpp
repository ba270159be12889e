#pragma once

#include <optional>

#include "loops/builder.hpp"

namespace ingot::loops {

/// Float32 exp, expm1, log, log1p, tanh, erf and the logistic function as branch-free vector code;
/// nothing for other operations.
///
/// tanh is within 8 units in the last place, exp and log within 2, and the others within 3. NaN,
/// the infinities and subnormals are right, except that the logistic function is 0 below -88.3. The
/// last three reach exactly 1.
std::optional<Register> inline_math(ScalarOp op, Register x);

/// The Sin or the Cos of float32, in one lane or several, within 4 units in the last place. It
/// branches to the C library for lanes that are huge.
Register sine_of_vector(ScalarOp op, Register x);

/// A quicker float32 exp for a softmax, whose x is at most 0 or NaN. It is within 2e-7 of the true
/// value, and 0 below -88.
Register exp_of_negative(Register x);

}  // namespace ingot::loops
