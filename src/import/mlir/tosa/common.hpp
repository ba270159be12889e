// What TOSA's families of operators share.
#pragma once

#include "import/mlir/operators.hpp"
#include "ops/composites.hpp"

namespace ingot::mlir::tosa {

Family elementwise_operators();
Family layer_operators();
Family layout_operators();
Family reduction_operators();
Family scaling_operators();

/// There must be so many.
Values operands(const Op& op, int count);
/// An operand that must have this rank.
Value of_rank(const Op& op, int position, int rank);
/// An operand with one element, with rank 0.
Value single(const Op& op, int position);
/// The same for the zero point of elements of `type`. That of floats must be 0.
Value zero_point(const Op& op, int position, DType type);
/// Without the attribute, it is false.
bool flag(const Op& op, Key key);
/// The position of the attribute's value among `cases`.
int case_of(const Op& op, Key key, std::initializer_list<std::string_view> cases,
            bool has_default = false);

/// From the attributes stride, pad and, if it `is_dilated`, dilation.
Window window_of(const Op& op, const Shape& sizes, bool is_dilated);

/// Whether the operator's nan_mode passes over the NaNs in `x`.
bool ignores_nan(const Op& op, Value x);
/// `which` is Min or Max.
Expr extreme(ScalarOp which, Expr a, Expr b, bool ignores_nan);

/// The nearest integer of `type`, which is no wider than `x`.
Expr saturated(Expr x, DType type);
/// The specification's apply_scale_32 and apply_scale_16. The operands broadcast.
Value apply_scale(Value x, Value multiplier, Value shift, bool rounds_twice);

}  // namespace ingot::mlir::tosa
