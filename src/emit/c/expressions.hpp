// Types, constants and scalar operations as C expressions.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/scalar_op.hpp"

namespace ingot::emit::c {

std::string type_name(DType type);
std::string literal(Scalar value);
/// A string literal that no byte can break out of.
std::string quoted(std::string_view bytes);

/// The operands are names, of the type `from`. Nothing in the result is undefined behaviour, given
/// the divisors and shifts that loops::lower leaves.
std::string operation(ScalarOp op, DType from, DType to, const std::vector<std::string>& x);

/// The same, in a form that leaves a compiler no choice of where to round. It needs the definitions
/// below.
std::string reproducible_operation(ScalarOp op, DType from, DType to,
                                   const std::vector<std::string>& x);
inline constexpr std::string_view kReproducibleDefinitions = R"(#include <float.h>
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || (FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16)
#error "A reproducible model needs IEEE 754's arithmetic: no -ffast-math, and no x87."
#endif
/* Each product is a multiply-add with this, so that no compiler can fuse it with a later sum. */
static const volatile float negative_zero ATTRIBUTE(unused) = -0.0f;

)";

}  // namespace ingot::emit::c
