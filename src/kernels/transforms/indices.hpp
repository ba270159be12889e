// Expressions for the counts and indices that the transformations add.
#pragma once

#include "kernels/definition.hpp"

namespace ingot::kernels {

Expression index_literal(int64_t value);
Expression of_indices(Expression::Kind kind, Expression a, Expression b);
Expression of_indices(ScalarOp op, Expression a, Expression b);
/// `size` holds only the kernel's dimensions.
Expression size_expression(const Definition& kernel, const Sym& size);

Expression add_variable(Definition& kernel, DType dtype);

/// Whether evaluating `x` can be an error.
bool may_fail(const Expression& x);

}  // namespace ingot::kernels
