"""Elementwise operators. PyTorch decomposes most of ATen's into the primitive ones of `prims`."""

import math
import operator
from collections.abc import Callable
from typing import Any

from ingot.torch._ir import Expr, Unsupported, Value, ir
from ingot.torch._lowerings.table import Op, aten, is_float, lowers, prims, widened


def scalar(name: str) -> Callable[..., Expr]:
    """One of the IR's scalar operations, for Exprs, Values and numbers."""
    return lambda *operands: ir.apply(name, operands)


where, equal, not_equal = scalar("select"), scalar("equal"), scalar("not_equal")
minimum, maximum, fma = scalar("min"), scalar("max"), scalar("fma")
exp, log, sqrt, erf, tanh = map(scalar, ("exp", "log", "sqrt", "erf", "tanh"))


def is_nan(x: Expr) -> Expr:
    return not_equal(x, x)


def sigmoid(x: Expr) -> Expr:
    return 1 / (1 + exp(-x))


def computed(op: Op, formula: Callable[..., Expr], *operands: Any) -> Value:
    """In the result's type, as PyTorch promotes. Scalars skip a narrow type."""
    wide = widened(op.dtype)

    def promoted(x: Any) -> Value:
        return op.tensor(x.cast(op.dtype) if isinstance(x, ir.Value) and x.rank else x, wide)

    return ir.map([promoted(x) for x in operands], formula)


def pointwise(formula: Callable[..., Expr], *operators: Any) -> None:
    lowers(*operators)(lambda op, *operands: computed(op, formula, *operands))


def predicate(formula: Callable[..., Expr], *operators: Any) -> None:
    """For `prims`, whose tensors have one type already."""

    @lowers(*operators)
    def lower(op: Op, *operands: Any) -> Value:
        tensors = [
            x for x, given in zip(operands, op.examples, strict=True) if hasattr(given, "ndim")
        ]
        dtype = max(tensors, key=lambda x: x.rank).dtype
        wide = "uint8" if dtype == "bool" else widened(dtype)
        return ir.map([op.tensor(x, dtype).cast(wide) for x in operands], formula)


def _or_on_bools(usual: Callable[..., Expr], on_bools: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda *x: (on_bools if x[0].dtype == "bool" else usual)(*x)


def _rounding(formula: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda x: formula(x) if is_float(x.dtype) else x


add = _or_on_bools(operator.add, operator.or_)
multiply = _or_on_bools(operator.mul, operator.and_)

for _name in [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "log",
    "log1p",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "atan2",
]:
    pointwise(scalar(_name), getattr(prims, _name), getattr(aten, _name).default)
for _name in "ceil", "floor", "round":
    pointwise(_rounding(scalar(_name)), getattr(prims, _name))

pointwise(add, prims.add)
pointwise(operator.sub, prims.sub)
pointwise(multiply, prims.mul, aten.mul.Tensor, aten.mul.Scalar)
pointwise(operator.truediv, prims.div, aten.div.Tensor, aten.div.Scalar)
pointwise(operator.mod, prims.fmod)
pointwise(operator.neg, prims.neg, aten.neg.default)
pointwise(abs, prims.abs)
pointwise(_or_on_bools(minimum, operator.and_), prims.minimum)
pointwise(_or_on_bools(maximum, operator.or_), prims.maximum)
pointwise(operator.and_, prims.bitwise_and)
pointwise(operator.or_, prims.bitwise_or)
pointwise(operator.xor, prims.bitwise_xor)
pointwise(operator.invert, prims.bitwise_not)
pointwise(lambda x: 1 / x, prims.reciprocal)
pointwise(lambda x: 1 / sqrt(x), prims.rsqrt, aten.rsqrt.default)
pointwise(lambda x: maximum(x, 0), aten.relu.default)
pointwise(sigmoid, aten.sigmoid.default)
pointwise(lambda x: x * sigmoid(x), aten.silu.default)

predicate(equal, prims.eq)
predicate(not_equal, prims.ne)
predicate(operator.lt, prims.lt)
predicate(operator.le, prims.le)
predicate(operator.gt, prims.gt)
predicate(operator.ge, prims.ge)


def _with_alpha(combine: Callable[[Expr, Expr], Expr], *operators: Any) -> None:
    @lowers(*operators)
    def lower(op: Op, a: Any, b: Any, alpha: Any) -> Value:
        if alpha == 1:
            return computed(op, combine, a, b)
        return computed(op, lambda x, y, factor: combine(x, multiply(y, factor)), a, b, alpha)


_with_alpha(add, aten.add.Tensor, aten.add.Scalar)
_with_alpha(operator.sub, aten.sub.Tensor, aten.sub.Scalar)


@lowers(prims.where, aten.where.self)
def _where(op: Op, condition: Value, a: Any, b: Any) -> Value:
    return where(condition.cast("bool"), op.tensor(a, op.dtype), op.tensor(b, op.dtype))


@lowers(prims.pow)
def _pow(op: Op, base: Any, exponent: Any) -> Value:
    if not is_float(op.dtype):
        raise Unsupported("it takes integers")
    return computed(op, operator.pow, base, exponent)


@lowers(aten.threshold_backward.default)
def _threshold_backward(op: Op, gradient: Value, x: Value, threshold: Any) -> Value:
    return computed(op, lambda g, x, limit: where(x <= limit, 0, g), gradient, x, threshold)


_GELU_GAIN = math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715


def _gelu_gate(x: Expr, approximate: str) -> Expr:
    """It runs from -1 to 1."""
    if approximate == "tanh":
        return tanh(_GELU_GAIN * (x + _GELU_CUBIC * x * x * x))
    return erf(x * math.sqrt(0.5))


@lowers(aten.gelu.default)
def _gelu(op: Op, x: Value, approximate: str) -> Value:
    return computed(op, lambda x: 0.5 * x * (1 + _gelu_gate(x, approximate)), x)


@lowers(aten.gelu_backward.default)
def _gelu_backward(op: Op, gradient: Value, x: Value, approximate: str) -> Value:
    def formula(g: Expr, x: Expr) -> Expr:
        gate = _gelu_gate(x, approximate)
        is_exact = approximate != "tanh"
        slope = exp(x * x * -0.5) if is_exact else (1 - gate * gate) * (1 + 3 * _GELU_CUBIC * x * x)
        return g * (0.5 * (1 + gate) + x * slope * (0.5 * _GELU_GAIN))

    return computed(op, formula, gradient, x)
