#pragma once

#include <optional>

#include "loops/builder.hpp"

namespace ingot::loops {

/// A function whose last bits differ among C libraries, from the operations that IEEE 754 defines
/// exactly; nothing for other operations. It computes in float64, to within 4 units in the last
/// place, and has C's results at zeros, infinities and NaN.
std::optional<Register> reproducible_math(ScalarOp op, std::span<const Register> operands);

}  // namespace ingot::loops
