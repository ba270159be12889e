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

}  // namespace ingot::emit::c
