"""Elementwise operators. PyTorch decomposes most of ATen's into the primitive ones of `prims`."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from ingot.torch._ir import Expr, Value, ir
from ingot.torch._lowerings.table import Op, aten, is_float, lowers, name_of, prims, widened


def scalar(name: str) -> Callable[..., Expr]:
    """One of the IR's scalar operations, for Exprs, Values and numbers."""
    return lambda *operands: ir.apply(name, operands)


where, equal, not_equal = scalar("select"), scalar("equal"), scalar("not_equal")
minimum, maximum, fma = scalar("min"), scalar("max"), scalar("fma")
exp, log, sqrt, erf = map(scalar, ("exp", "log", "sqrt", "erf"))
tanh, sigmoid = scalar("tanh"), scalar("logistic")
floor, ceil, nearest = map(scalar, ("floor", "ceil", "round"))


def is_nan(x: Expr) -> Expr:
    return not_equal(x, x)


def is_infinite(x: Expr) -> Expr:
    return equal(abs(x), math.inf)


def any_of(x: Value) -> Value:
    return ir.reduce(x, "or", list(range(x.rank)))


def patched(usual: Value, is_rare: Value, formula: Callable[..., Expr], *operands: Value) -> Value:
    """Takes a costly formula for the rare elements, and skips that if there are none."""
    some, none = ir.Body(usual.graph), ir.Body(usual.graph)
    mended = ir.map(
        [some.capture(x) for x in (is_rare, usual, *operands)],
        lambda is_rare, usual, *x: where(is_rare, formula(*x), usual),
    )
    return ir.branch(any_of(is_rare), some, [mended], none, [none.capture(usual)])[0]


def promoted(op: Op, x: Any) -> Value:
    """In the type that the result is computed in. A scalar skips a narrow type on its way there."""
    is_scalar = not isinstance(x, ir.Value) or not x.rank
    return op.tensor(x if is_scalar else x.cast(op.dtype), widened(op.dtype))


def computed(op: Op, formula: Callable[..., Expr], *operands: Any) -> Value:
    return ir.map([promoted(op, x) for x in operands], formula)


def pointwise(formula: Callable[..., Expr], *operators: Any) -> None:
    lowers(*operators)(lambda op, *operands: computed(op, formula, *operands))


def pointwise_on_rounded(formula: Callable[..., Expr], *operators: Any) -> None:
    """For the operators that round even their scalars to the result's type."""
    lowers(*operators)(lambda op, *x: computed(op, formula, *(op.tensor(y, op.dtype) for y in x)))


def _comparison(formula: Callable[..., Expr], name: str) -> None:
    @lowers(getattr(prims, name), getattr(aten, name).Tensor, getattr(aten, name).Scalar)
    def lower(op: Op, *operands: Any) -> Value:
        _, common = elementwise_dtypes(
            *op.examples, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
        )
        wide = "uint8" if common == torch.bool else widened(name_of(common))
        return ir.map([op.tensor(x, name_of(common)).cast(wide) for x in operands], formula)


def _or_on_bools(usual: Callable[..., Expr], on_bools: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda *x: (on_bools if x[0].dtype == "bool" else usual)(*x)


def _rounding(formula: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda x: formula(x) if is_float(x.dtype) else x


add = _or_on_bools(operator.add, operator.or_)
multiply = _or_on_bools(operator.mul, operator.and_)


def truncated(x: Expr) -> Expr:
    return where(x < 0, ceil(x), floor(x))


def _sign(x: Expr) -> Expr:
    return x if x.dtype == "bool" else (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


def _unless_nan(choose: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    return lambda a, b: where(is_nan(a), b, where(is_nan(b), a, choose(a, b)))


pointwise(_rounding(ceil), prims.ceil, aten.ceil.default)
pointwise(_rounding(floor), prims.floor, aten.floor.default)
pointwise(_rounding(nearest), prims.round, aten.round.default)
pointwise(_rounding(truncated), prims.trunc, aten.trunc.default)
pointwise(_sign, prims.sign, aten.sign.default, aten.sgn.default)

pointwise(add, prims.add)
pointwise(operator.sub, prims.sub)
pointwise(multiply, prims.mul, aten.mul.Tensor, aten.mul.Scalar)
pointwise(operator.truediv, prims.div, aten.div.Tensor, aten.div.Scalar)
pointwise(operator.neg, prims.neg, aten.neg.default, aten._neg_view.default)
pointwise(abs, prims.abs, aten.abs.default)
pointwise(_or_on_bools(minimum, operator.and_), prims.minimum)
pointwise(_or_on_bools(maximum, operator.or_), prims.maximum)
pointwise(_unless_nan(minimum), prims.fmin)
pointwise(_unless_nan(maximum), prims.fmax)
pointwise(operator.lshift, prims.shift_left, aten.__lshift__.Tensor, aten.__lshift__.Scalar)
pointwise(
    operator.rshift, prims.shift_right_arithmetic, aten.__rshift__.Tensor, aten.__rshift__.Scalar
)
pointwise(operator.and_, prims.bitwise_and)
pointwise(operator.or_, prims.bitwise_or)
pointwise(operator.xor, prims.bitwise_xor)
pointwise(operator.invert, prims.bitwise_not)
pointwise(lambda x: 1 / x, prims.reciprocal, aten.reciprocal.default)
pointwise(lambda x: 1 / sqrt(x), prims.rsqrt, aten.rsqrt.default)
pointwise(lambda x: maximum(x, 0), aten.relu.default)
pointwise(sigmoid, aten.sigmoid.default)
pointwise(lambda x: x * sigmoid(x), aten.silu.default)
pointwise_on_rounded(lambda x, limit: where(abs(x) <= limit, 0, x), aten.hardshrink.default)
pointwise_on_rounded(
    lambda g, x, limit: where(abs(x) > limit, g, 0),
    aten.hardshrink_backward.default,
    aten.softshrink_backward.default,
)

_comparison(equal, "eq")
_comparison(not_equal, "ne")
_comparison(operator.lt, "lt")
_comparison(operator.le, "le")
_comparison(operator.gt, "gt")
_comparison(operator.ge, "ge")


def _with_alpha(combine: Callable[[Expr, Expr], Expr], *operators: Any) -> None:
    @lowers(*operators)
    def lower(op: Op, a: Any, b: Any, alpha: Any) -> Value:
        if op.result.is_cpu:
            # There a scalar is rounded to a narrow type before a sum, though not before a product.
            a, b = op.tensor(a, op.dtype), op.tensor(b, op.dtype)
        if alpha == 1:
            return computed(op, combine, a, b)
        return computed(op, lambda x, y, factor: combine(x, multiply(y, factor)), a, b, alpha)


_with_alpha(add, aten.add.Tensor, aten.add.Scalar)
_with_alpha(operator.sub, aten.sub.Tensor, aten.sub.Scalar)


@lowers(prims.isfinite)
def _isfinite(op: Op, x: Value) -> Value:
    return abs(x) < math.inf


@lowers(aten.round.decimals)
def _round_to_decimals(op: Op, x: Value, *, decimals: int) -> Value:
    unit = 10.0 ** min(abs(decimals), 308)
    if decimals < 0:
        return computed(op, lambda x: nearest(x / unit) * unit, x)
    return computed(op, lambda x: nearest(x * unit) / unit, x)


@lowers(prims.where, aten.where.self)
def _where(op: Op, condition: Value, a: Any, b: Any) -> Value:
    return where(condition.cast("bool"), op.tensor(a, op.dtype), op.tensor(b, op.dtype))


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
