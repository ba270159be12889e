// The scalar operations, which the graph IR and the loop IR share.
#pragma once

#include <span>
#include <string_view>

#include "base/scalar.hpp"

namespace ingot {

/// Integers wrap. Div truncates, and Rem has the dividend's sign; an integer divisor of 0 is an
/// error. Min and Max propagate NaN. Round goes to the nearest even. A shift by the type's width or
/// more shifts all bits out. Fma may round once or twice. MulHigh is (a * b + 2^31) >> 32, of
/// int32.
// clang-format off
enum class ScalarOp : uint8_t {
  Add, Sub, Mul, Div, Rem, Neg, Abs, Min, Max, Fma,
  Floor, Ceil, Round, Sqrt, Pow, Exp, Expm1, Log, Log1p, Erf, Erfc, Cbrt, Atan2,
  Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Logistic, Asinh, Acosh, Atanh,
  Equal, NotEqual, Less, LessEqual,
  And, Or, Xor, Not, ShiftLeft, ShiftRight, MulHigh,
  Select, Cast, Bitcast,
};
// clang-format on

/// The types that an operation takes.
enum class Domain : uint8_t { Any, Numbers, Floats, Integers, Bits, Int32 };

struct ScalarOpInfo {
  ScalarOp op;
  /// For the functions of the C library, also their name there.
  std::string_view name;
  int arity;
  Domain domain;
  /// The reference for an operation on floats.
  double (*on_floats)(double, double, double);
};

const ScalarOpInfo& info(ScalarOp op);
std::span<const ScalarOpInfo> all_scalar_ops();
bool in_domain(DType type, Domain domain);

/// The type of the result, or a UserError if the operands don't fit. Not for casts.
DType result_type(ScalarOp op, std::span<const DType> operands);

/// The reference for every back end. `type` is that of the result.
Scalar apply(ScalarOp op, DType type, std::span<const Scalar> operands);

}  // namespace ingot
