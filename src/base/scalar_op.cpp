#include "base/scalar_op.hpp"

#include <array>
#include <cmath>

#include "base/check.hpp"
#include "base/narrow_float.hpp"
#include "base/text.hpp"

namespace ingot {
namespace {

using enum ScalarOp;
using enum Domain;

#define ON_FLOATS(result) \
  [](double a, [[maybe_unused]] double b, [[maybe_unused]] double c) -> double { return result; }

constexpr auto kOps = std::to_array<ScalarOpInfo>({
    {Add, "add", 2, Numbers, ON_FLOATS(a + b)},
    {Sub, "sub", 2, Numbers, ON_FLOATS(a - b)},
    {Mul, "mul", 2, Numbers, ON_FLOATS(a * b)},
    {Div, "div", 2, Numbers, ON_FLOATS(a / b)},
    {Rem, "fmod", 2, Numbers, ON_FLOATS(std::fmod(a, b))},
    {Neg, "neg", 1, Numbers, ON_FLOATS(-a)},
    {Abs, "abs", 1, Numbers, ON_FLOATS(std::abs(a))},
    {Min, "min", 2, Any, ON_FLOATS(a < b || std::isnan(a) ? a : b)},
    {Max, "max", 2, Any, ON_FLOATS(a > b || std::isnan(a) ? a : b)},
    {Fma, "fma", 3, Numbers, ON_FLOATS(a * b + c)},
    {Floor, "floor", 1, Floats, ON_FLOATS(std::floor(a))},
    {Ceil, "ceil", 1, Floats, ON_FLOATS(std::ceil(a))},
    {Round, "round", 1, Floats, ON_FLOATS(std::nearbyint(a))},
    {Sqrt, "sqrt", 1, Floats, ON_FLOATS(std::sqrt(a))},
    {Pow, "pow", 2, Floats, ON_FLOATS(std::pow(a, b))},
    {Exp, "exp", 1, Floats, ON_FLOATS(std::exp(a))},
    {Expm1, "expm1", 1, Floats, ON_FLOATS(std::expm1(a))},
    {Log, "log", 1, Floats, ON_FLOATS(std::log(a))},
    {Log1p, "log1p", 1, Floats, ON_FLOATS(std::log1p(a))},
    {Erf, "erf", 1, Floats, ON_FLOATS(std::erf(a))},
    {Erfc, "erfc", 1, Floats, ON_FLOATS(std::erfc(a))},
    {Cbrt, "cbrt", 1, Floats, ON_FLOATS(std::cbrt(a))},
    {Atan2, "atan2", 2, Floats, ON_FLOATS(std::atan2(a, b))},
    {Sin, "sin", 1, Floats, ON_FLOATS(std::sin(a))},
    {Cos, "cos", 1, Floats, ON_FLOATS(std::cos(a))},
    {Tan, "tan", 1, Floats, ON_FLOATS(std::tan(a))},
    {Asin, "asin", 1, Floats, ON_FLOATS(std::asin(a))},
    {Acos, "acos", 1, Floats, ON_FLOATS(std::acos(a))},
    {Atan, "atan", 1, Floats, ON_FLOATS(std::atan(a))},
    {Sinh, "sinh", 1, Floats, ON_FLOATS(std::sinh(a))},
    {Cosh, "cosh", 1, Floats, ON_FLOATS(std::cosh(a))},
    {Tanh, "tanh", 1, Floats, ON_FLOATS(std::tanh(a))},
    {Logistic, "logistic", 1, Floats, ON_FLOATS(1 / (1 + std::exp(-a)))},
    {Asinh, "asinh", 1, Floats, ON_FLOATS(std::asinh(a))},
    {Acosh, "acosh", 1, Floats, ON_FLOATS(std::acosh(a))},
    {Atanh, "atanh", 1, Floats, ON_FLOATS(std::atanh(a))},
    {Equal, "equal", 2, Any, ON_FLOATS(a == b)},
    {NotEqual, "not_equal", 2, Any, ON_FLOATS(a != b)},
    {Less, "less", 2, Any, ON_FLOATS(a < b)},
    {LessEqual, "less_equal", 2, Any, ON_FLOATS(a <= b)},
    {And, "and", 2, Bits, nullptr},
    {Or, "or", 2, Bits, nullptr},
    {Xor, "xor", 2, Bits, nullptr},
    {Not, "not", 1, Bits, nullptr},
    {ShiftLeft, "shift_left", 2, Integers, nullptr},
    {ShiftRight, "shift_right", 2, Integers, nullptr},
    {MulHigh, "mul_high", 2, Int32, nullptr},
    {Select, "select", 3, Any, nullptr},
    {Cast, "cast", 1, Any, nullptr},
    {Bitcast, "bitcast", 1, Numbers, nullptr},
});

#undef ON_FLOATS

static_assert([] {
  for (size_t i = 0; i < kOps.size(); ++i) {
    if (kOps[i].op != static_cast<ScalarOp>(i)) return false;
  }
  return true;
}());

/// On operands extended to 64 bits; the caller truncates.
uint64_t on_integers(ScalarOp op, DType type, uint64_t a, uint64_t b, uint64_t c) {
  const bool is_signed = is_signed_integer(type);
  const auto signed_a = static_cast<int64_t>(a);
  const auto signed_b = static_cast<int64_t>(b);
  const bool less = is_signed ? signed_a < signed_b : a < b;
  if ((op == Div || op == Rem) && b == 0) fail("integer division by zero");
  switch (op) {
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Fma: return a * b + c;
    case Div: return !is_signed ? a / b : signed_b == -1 ? -a : signed_a / signed_b;
    case Rem: return !is_signed ? a % b : signed_b == -1 ? 0 : signed_a % signed_b;
    case Neg: return -a;
    case Abs: return is_signed && signed_a < 0 ? -a : a;
    case Min: return less ? a : b;
    case Max: return less ? b : a;
    case Equal: return a == b;
    case NotEqual: return a != b;
    case Less: return less;
    case LessEqual: return less || a == b;
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case Not: return ~a;
    case ShiftLeft: return b < 64 ? a << b : 0;
    case ShiftRight: return is_signed ? signed_a >> std::min<uint64_t>(b, 63) : b < 64 ? a >> b : 0;
    case MulHigh: return (signed_a * signed_b + (int64_t{1} << 31)) >> 32;
    default: bug("not an operation on integers");
  }
}

}  // namespace

const ScalarOpInfo& info(ScalarOp op) { return kOps[static_cast<size_t>(op)]; }
std::span<const ScalarOpInfo> all_scalar_ops() { return kOps; }

bool in_domain(DType type, Domain domain) {
  switch (domain) {
    case Numbers: return type != DType::Bool;
    case Floats: return is_float(type);
    case Integers: return is_integer(type);
    case Bits: return !is_float(type);
    case Int32: return type == DType::I32;
    default: return true;
  }
}

DType result_type(ScalarOp op, std::span<const DType> operands) {
  invariant(operands.size() == info(op).arity, "an operation gets its count of operands");
  if (op == Select) {
    if (operands[0] != DType::Bool)
      fail("a condition must be bool, not {}", long_name(operands[0]));
    operands = operands.subspan(1);
  }
  const DType type = operands[0];
  for (const DType other : operands) {
    if (other != type) fail("the types {} and {} don't match", long_name(type), long_name(other));
  }
  if (!in_domain(type, info(op).domain)) {
    fail("{} is not defined on {}", info(op).name, long_name(type));
  }
  return op >= Equal && op <= LessEqual ? DType::Bool : type;
}

Scalar apply(ScalarOp op, DType type, std::span<const Scalar> operands) {
  const Scalar a = operands[0];
  if (op == Select) return operands[a.bits() ? 1 : 2];
  if (op == Cast) return a.cast(type);
  if (op == Bitcast) return Scalar::from_bits(type, a.bits());
  const Scalar b = operands[operands.size() / 2];
  const Scalar c = operands.back();
  if (is_float(a.dtype())) {
    const double result = info(op).on_floats(a.to_double(), b.to_double(), c.to_double());
    return {type, is_narrow_float(type) ? static_cast<float>(result) : result};
  }
  return Scalar::from_bits(type, on_integers(op, a.dtype(), a.to_int(), b.to_int(), c.to_int()));
}

}  // namespace ingot
