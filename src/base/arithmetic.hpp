// One notation for the scalar operations, for whole tensors, traced scalars and loop registers.
#pragma once

#include <array>
#include <concepts>
#include <span>
#include <type_traits>

#include "base/scalar_op.hpp"

namespace ingot {

template <typename T>
concept Operand = requires(const T& x, std::span<const T> operands) {
  { x.dtype() } -> std::same_as<DType>;
  { x.literal(Scalar()) } -> std::same_as<T>;
  { T::apply(ScalarOp::Add, DType::F32, operands) } -> std::same_as<T>;
};

template <typename T>
concept Number = std::is_arithmetic_v<T>;

/// Two operands, or an operand and a number, which takes the operand's type.
template <typename A, typename B>
concept OperandPair =
    (Operand<A> && (std::same_as<A, B> || Number<B>)) || (Number<A> && Operand<B>);

template <Operand T, std::same_as<T>... Rest>
T compute(ScalarOp op, const T& first, const Rest&... rest) {
  const DType type = result_type(op, std::array{first.dtype(), rest.dtype()...});
  return T::apply(op, type, std::array{first, rest...});
}

/// `x` itself if it is an operand, and otherwise a literal with the type of `like`.
template <Operand T, typename X>
T operand_like(const T& like, const X& x) {
  if constexpr (Number<X>) {
    return like.literal(Scalar(like.dtype(), x));
  } else {
    return x;
  }
}

template <typename A, typename B>
  requires OperandPair<A, B>
auto compute_pair(ScalarOp op, const A& a, const B& b) {
  if constexpr (Operand<A>) {
    return compute(op, a, operand_like(a, b));
  } else {
    return compute(op, operand_like(b, a), b);
  }
}

#define INGOT_UNARY(name, op)        \
  template <Operand T>               \
  T name(const T& x) {               \
    return compute(ScalarOp::op, x); \
  }
#define INGOT_BINARY(name, op, left, right)         \
  template <typename A, typename B>                 \
    requires OperandPair<A, B>                      \
  auto name(const A& a, const B& b) {               \
    return compute_pair(ScalarOp::op, left, right); \
  }

INGOT_UNARY(operator-, Neg)
INGOT_UNARY(operator~, Not)
INGOT_UNARY(abs, Abs)
INGOT_UNARY(floor, Floor)
INGOT_UNARY(ceil, Ceil)
INGOT_UNARY(round, Round)
INGOT_UNARY(sqrt, Sqrt)
INGOT_UNARY(exp, Exp)
INGOT_UNARY(expm1, Expm1)
INGOT_UNARY(log, Log)
INGOT_UNARY(log1p, Log1p)
INGOT_UNARY(erf, Erf)
INGOT_UNARY(sin, Sin)
INGOT_UNARY(cos, Cos)
INGOT_UNARY(tanh, Tanh)
INGOT_BINARY(operator+, Add, a, b)
INGOT_BINARY(operator-, Sub, a, b)
INGOT_BINARY(operator*, Mul, a, b)
INGOT_BINARY(operator/, Div, a, b)
INGOT_BINARY(operator%, Rem, a, b)
INGOT_BINARY(operator&, And, a, b)
INGOT_BINARY(operator|, Or, a, b)
INGOT_BINARY(operator^, Xor, a, b)
INGOT_BINARY(operator<<, ShiftLeft, a, b)
INGOT_BINARY(operator>>, ShiftRight, a, b)
INGOT_BINARY(minimum, Min, a, b)
INGOT_BINARY(maximum, Max, a, b)
INGOT_BINARY(pow, Pow, a, b)
INGOT_BINARY(mul_high, MulHigh, a, b)
INGOT_BINARY(equal, Equal, a, b)
INGOT_BINARY(not_equal, NotEqual, a, b)
INGOT_BINARY(less, Less, a, b)
INGOT_BINARY(less_equal, LessEqual, a, b)
INGOT_BINARY(greater, Less, b, a)
INGOT_BINARY(greater_equal, LessEqual, b, a)

#undef INGOT_UNARY
#undef INGOT_BINARY

template <Operand T, typename B, typename C>
T fma(const T& a, const B& b, const C& c) {
  return compute(ScalarOp::Fma, a, operand_like(a, b), operand_like(a, c));
}

template <Operand T, typename A, typename B>
  requires OperandPair<A, B>
T where(const T& condition, const A& a, const B& b) {
  if constexpr (Operand<A>) {
    return compute(ScalarOp::Select, condition, a, operand_like(a, b));
  } else {
    return compute(ScalarOp::Select, condition, operand_like(b, a), b);
  }
}

template <Operand T>
T is_nan(const T& x) {
  return not_equal(x, x);
}

/// Converts as Scalar does.
template <Operand T>
T cast(const T& x, DType type) {
  return x.dtype() == type ? x : T::apply(ScalarOp::Cast, type, std::array{x});
}

/// The same bits as another type of the same size.
template <Operand T>
T bitcast(const T& x, DType type) {
  return x.dtype() == type ? x : T::apply(ScalarOp::Bitcast, type, std::array{x});
}

}  // namespace ingot
