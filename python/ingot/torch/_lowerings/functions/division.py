"""Quotients that are rounded, remainders and greatest common divisors."""

import operator
from typing import Any

from ingot.torch._ir import Expr, Value, ir
from ingot.torch._lowerings.elementwise import (
    any_of,
    computed,
    equal,
    floor,
    fma,
    not_equal,
    pointwise_on_rounded,
    truncated,
    where,
)
from ingot.torch._lowerings.functions.float_bits import with_sign_of
from ingot.torch._lowerings.table import Op, aten, is_float, lowers, prims


def _rest(a: Expr, b: Expr) -> Expr:
    """C's fmod. The C library is slow at it, so float32 takes a long division in float64."""
    if a.dtype != "float32":
        return a % b
    rest, divisor = abs(a).cast("float64"), abs(b).cast("float64")
    inverse = 1 / divisor
    # A digit of 28 bits has an exact product with the divisor, and ten make up any quotient.
    for place in range(9 * 28, -1, -28):
        rounder = 1.5 * 2.0 ** (52 + place)
        rest = fma(rounder - fma(rest, inverse, rounder), divisor, rest)
    rest = where(rest < 0, rest + divisor, rest).cast(a.dtype)
    return where(abs(a) < abs(b), a, with_sign_of(rest, a))


def _is_past_floor(rest: Expr, divisor: Expr) -> Expr:
    """Whether the division that truncates, and leaves this rest, has rounded up."""
    return not_equal(rest, 0) & ((rest < 0) ^ (divisor < 0))


def _remainder(a: Expr, b: Expr) -> Expr:
    rest = _rest(a, b)
    return where(_is_past_floor(rest, b), rest + b, rest)


def _floor_quotient(a: Expr, b: Expr) -> Expr:
    rest = _rest(a, b)
    excess = _is_past_floor(rest, b).cast(a.dtype)
    if not is_float(a.dtype):
        return a / b - excess
    # This is an integer but for rounding, whereas a / b may have rounded up to the next one.
    quotient = (a - rest) / b - excess
    whole = floor(quotient) + (quotient - floor(quotient) > 0.5).cast(a.dtype)
    return where(equal(b, 0), a / b, where(equal(quotient, 0), a / b * 0, whole))


pointwise_on_rounded(_rest, prims.fmod, aten.fmod.Tensor, aten.fmod.Scalar)
pointwise_on_rounded(
    _remainder,
    prims.remainder,
    aten.remainder.Tensor,
    aten.remainder.Scalar,
    aten.remainder.Scalar_Tensor,
)


@lowers(
    aten.div.Tensor_mode, aten.div.Scalar_mode, aten.floor_divide.default, aten.floor_divide.Scalar
)
def _divide(op: Op, a: Any, b: Any, *, rounding_mode: str | None = "floor") -> Value:
    if rounding_mode == "floor":
        return computed(op, _floor_quotient, a, b)
    quotient = computed(op, operator.truediv, a, b)
    if rounding_mode is None or not is_float(op.dtype):
        return quotient
    # PyTorch rounds the quotient to a narrow type first, unless the divisor is a scalar.
    is_scalar = not isinstance(b, ir.Value) or all(size == 1 for size in b.shape)
    return ir.map([quotient if is_scalar else quotient.cast(op.dtype)], truncated)


@lowers(prims.gcd)
def _gcd(op: Op, *operands: Any) -> Value:
    """Euclid's algorithm, until every element is done."""

    def state(a: Value, b: Value) -> list[Value]:
        return [any_of(not_equal(a, 0)), a, b]

    def step(body: Any, count: Any, carried: list[Value]) -> list[Value]:
        _, a, b = carried
        is_done = equal(a, 0)
        return state(b % where(is_done, 1, a), where(is_done, b, a))

    sizes = ir.broadcast_together([abs(op.tensor(x, op.dtype)) for x in operands])
    return ir.repeat_while(state(*sizes), step)[2]
