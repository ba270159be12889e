// What the operations of arith, math, tensor and linalg share. Their integers have no sign of their
// own, and their scalars may have an axis for each loop around them.
#pragma once

#include "import/mlir/operators.hpp"

namespace ingot::mlir {

/// So many operands of one element type, broadcast over the loops around them.
Items same_operands(const Op& op, int count);
/// What the operation `name` gives for these operands. It has no attributes.
Item result_of(const Op& op, std::string_view name, const Items& operands);

/// An integer as the number that it is with a sign, or without. An i1 becomes a byte.
Value as_signed(Value x);
Value as_unsigned(Value x);
/// The low bits of an integer, as `type`.
Value wrapped(Value x, DType type);
/// Converts between any types, and takes integers as signed or as unsigned.
Item convert_number(const Item& x, DType type, bool is_unsigned);
Value floor_divide(Value a, Value b);

/// An index in terms of sizes and of the loops' counters, if it is computed from nothing else.
std::optional<Sym> formula_of(Value x);
/// The other way.
Value value_at_points(const Op& op, const Sym& formula);
/// A scalar operand that is an integer.
Value index_operand(const Op& op, int position);
/// The attribute's numbers. Operands from `next` on take the places of kDynamic, and `next` passes
/// them.
Shape mixed_list(const Op& op, Key key, int& next);

}  // namespace ingot::mlir
