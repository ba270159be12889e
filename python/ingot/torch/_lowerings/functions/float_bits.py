"""Operators on the sign, the exponent and the last place of a float."""

import math
from typing import Any

from ingot.torch._ir import Expr, Value, ir
from ingot.torch._lowerings.elementwise import (
    equal,
    is_infinite,
    is_nan,
    maximum,
    minimum,
    pointwise,
    where,
)
from ingot.torch._lowerings.table import Op, aten, is_float, lowers, prims

# The bits of the fraction, and the exponent's bias.
_FORMATS = {"float32": (23, 127), "float64": (52, 1023)}


def _bits(x: Expr) -> Expr:
    return x.bitcast(f"int{x.dtype[-2:]}")


def sign_bit(x: Expr) -> Expr:
    return _bits(x) < 0


def with_sign_of(size: Expr, sign: Expr) -> Expr:
    return where(sign_bit(sign), -size, size)


def scaled(x: Expr, exponent: Expr) -> Expr:
    """x * 2^exponent, rounded once. The exponent is a float that holds an integer."""
    fraction, bias = _FORMATS[x.dtype]
    # The power may not be a normal float, so it has three factors. The most extreme goes last.
    factors = []
    for _ in range(3):
        step = minimum(maximum(exponent, 1 - bias), bias)
        exponent = exponent - step
        factors.append((_bits(step + (2.0**fraction + bias)) << fraction).bitcast(x.dtype))
    return x * factors[2] * factors[1] * factors[0]


def mantissa_and_exponent(x: Expr) -> tuple[Expr, Expr]:
    """As C's frexp gives them."""
    fraction, bias = _FORMATS[x.dtype]
    is_subnormal = abs(x) < 2.0 ** (1 - bias)
    normal = where(is_subnormal, x * 2.0**fraction, x)
    exponent = (_bits(abs(normal)) >> fraction) - (bias - 1)
    mantissa = (_bits(normal) - (exponent << fraction)).bitcast(x.dtype)
    exponent = where(is_subnormal, exponent - fraction, exponent).cast("int32")
    has_none = equal(x, 0) | is_infinite(x) | is_nan(x)
    return where(has_none, x, mantissa), where(has_none, 0, exponent)


pointwise(lambda a, b: with_sign_of(abs(a), b), aten.copysign.Tensor, aten.copysign.Scalar)
pointwise(lambda x: where(is_nan(x), x, sign_bit(x).cast(x.dtype) * math.pi), aten.angle.default)


@lowers(prims.signbit, aten.signbit.default)
def _signbit(op: Op, x: Value) -> Value:
    return ir.map([x], lambda x: sign_bit(x) if is_float(x.dtype) else x < 0)


@lowers(prims.frexp, aten.frexp.Tensor)
def _frexp(op: Op, x: Value) -> list[Value]:
    return [
        ir.map([ir.widen(x)], lambda x: mantissa_and_exponent(x)[0]),
        ir.map([ir.widen(x)], lambda x: mantissa_and_exponent(x)[1]),
    ]


@lowers(prims.nextafter)
def _nextafter(op: Op, *operands: Any) -> Value:
    def formula(x: Expr, target: Expr) -> Expr:
        start = _bits(where(equal(x, 0), with_sign_of(x.literal(0), target), x))
        grows = equal(x, 0) | equal(x < target, x > 0)
        moved = where(grows, start + 1, start - 1).bitcast(x.dtype)
        return where(is_nan(x), x, where(is_nan(target) | equal(x, target), target, moved))

    return ir.map([op.tensor(x, op.dtype) for x in operands], formula)
