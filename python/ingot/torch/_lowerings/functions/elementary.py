"""Powers, logarithms, and the circular and hyperbolic functions.

The IR has vector code only for exp, log, tanh and erf of float32, and otherwise calls the C library
for each element. So in float32 the other functions are formulas of those and of polynomials.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import sympy

from ingot.torch._ir import Expr, Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import (
    computed,
    equal,
    exp,
    fma,
    is_infinite,
    log,
    maximum,
    minimum,
    nearest,
    pointwise,
    promoted,
    scalar,
    sqrt,
    where,
)
from ingot.torch._lowerings.functions.approximation import interpolated, polynomial, series
from ingot.torch._lowerings.functions.float_bits import (
    mantissa_and_exponent,
    scaled,
    sign_bit,
    with_sign_of,
)
from ingot.torch._lowerings.table import Op, aten, is_float, lowers, prims

Formula = Callable[..., Expr]

# Past this, 1 is nothing beside a float32's square.
_LARGE = 1e9


def in_float32(formula: Formula) -> Formula:
    """Lowers the operator of the formula's name. Float64 takes the IR's operation of that name."""
    name = formula.__name__

    def function(*x: Expr) -> Expr:
        return formula(*x) if x[0].dtype == "float32" else ir.apply(name, x)

    pointwise(function, getattr(prims, name), getattr(aten, name).default)
    return function


for _name in "erf", "exp", "log", "sqrt", "tanh":
    pointwise(scalar(_name), getattr(prims, _name), getattr(aten, _name).default)
pointwise(scalar("cbrt"), prims.cbrt)


@in_float32
def expm1(x: Expr) -> Expr:
    near_zero = x * series(x, lambda k: 1 / math.factorial(k + 1), 0.7)
    return where(abs(x) < 0.7, near_zero, exp(x) - 1)


@in_float32
def log1p(x: Expr) -> Expr:
    # The quotient makes up for the rounding of the sum.
    rounded = 1 + x
    return where(equal(rounded, 1) | equal(x, math.inf), x, log(rounded) * (x / (rounded - 1)))


def exp2(x: Expr) -> Expr:
    whole = nearest(minimum(maximum(x, -2000), 2000))
    return scaled(exp((x - whole) * math.log(2)), whole)


def _logarithm(base: int) -> Formula:
    """It is exact for the base's powers."""
    log_of_two = sympy.log(2, base).evalf(30)
    # The first part has so few bits that its product with an exponent is exact.
    high = round(float(log_of_two) * 2**12) / 2**12
    low = float(log_of_two - high)

    def formula(x: Expr) -> Expr:
        mantissa, exponent = mantissa_and_exponent(x)
        is_low = mantissa < math.sqrt(0.5)
        count = exponent.cast(x.dtype) - is_low.cast(x.dtype)
        rest = log(where(is_low, mantissa * 2, mantissa)) * (1 / math.log(base))
        return fma(count, high, fma(count, low, rest))

    return formula


pointwise(exp2, prims.exp2, aten.exp2.default)
pointwise(_logarithm(2), prims.log2, aten.log2.default)
pointwise(_logarithm(10), prims.log10, aten.log10.default)


@lowers(aten.ldexp.Tensor)
def _ldexp(op: Op, x: Value, exponent: Value) -> Value:
    if is_float(exponent.dtype) or not is_float(x.dtype):
        return computed(op, lambda x, n: x * exp2(n), x, exponent)
    return ir.map([promoted(op, x), exponent], lambda x, n: scaled(x, n.cast(x.dtype)))


def natural_power(x: Any, exponent: int) -> Any:
    """By squaring. The exponent is at least 1."""
    if exponent == 1:
        return x
    rest = natural_power(x * x, exponent // 2)
    return rest * x if exponent % 2 else rest


_POWERS: dict[float, Formula] = {
    -2: lambda x: 1 / (x * x),
    -1: lambda x: 1 / x,
    -0.5: lambda x: 1 / sqrt(x),
    0: lambda x: x.literal(1),
    0.5: sqrt,
    **{n: functools.partial(natural_power, exponent=n) for n in range(1, 9)},
}


@lowers(prims.pow, aten.pow.Tensor_Tensor, aten.pow.Tensor_Scalar, aten.pow.Scalar)
def _pow(op: Op, base: Any, exponent: Any) -> Value:
    is_known = isinstance(exponent, int | float)
    if is_known and exponent < 0 and not is_float(op.dtype):
        raise Unsupported("an integer has no negative power")
    if is_known and exponent in _POWERS:
        return computed(op, _POWERS[exponent], base)
    if base == 2 and is_float(op.dtype):
        return computed(op, exp2, exponent)
    formula = operator.pow if is_float(op.dtype) else ir.integer_power
    return computed(op, formula, op.tensor(base, op.dtype), op.tensor(exponent, op.dtype))


def hypot(a: Expr, b: Expr) -> Expr:
    if a.dtype == "float64":
        return ir.magnitude(a, b)
    x, y = a.cast("float64"), b.cast("float64")
    return where(is_infinite(a) | is_infinite(b), math.inf, sqrt(x * x + y * y).cast(a.dtype))


pointwise(hypot, prims.hypot, aten.hypot.default)


@functools.cache
def _turns_per_radian() -> list[float]:
    """In pieces of 29 bits, whose products with a float32 are exact in float64."""
    return [math.ldexp(int(2**bits / (2 * sympy.pi)) % 2**29, -bits) for bits in range(29, 204, 29)]


def _sine(x: Expr, phase: float) -> Expr:
    """`phase` is in turns. Whole turns are dropped exactly, as in Payne and Hanek's reduction."""
    wide = x.cast("float64")
    products = [wide * piece for piece in _turns_per_radian()]
    turns = sum((y - nearest(y) for y in products), wide.literal(phase))
    turns = turns - nearest(turns)
    angle = where(abs(turns) > 0.25, with_sign_of(wide.literal(0.5), turns) - turns, turns) * (
        2 * math.pi
    )
    taylor = [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)]
    return (angle * polynomial(angle * angle, taylor)).cast(x.dtype)


@in_float32
def sin(x: Expr) -> Expr:
    return where(equal(x, 0), x, _sine(x, 0))


@in_float32
def cos(x: Expr) -> Expr:
    return _sine(x, 0.25)


@in_float32
def tan(x: Expr) -> Expr:
    return sin(x) / cos(x)


@in_float32
def atan2(y: Expr, x: Expr) -> Expr:
    small, large = minimum(abs(x), abs(y)), maximum(abs(x), abs(y))
    slope = where(equal(large, 0), 0, where(is_infinite(small), 1, small / large))
    square = slope * slope
    bend = interpolated(lambda s: (math.atan(s**0.5) / s**0.5 - 1) / s, square, 0, 1)
    angle = fma(slope * square, bend, slope)
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return with_sign_of(where(sign_bit(x), math.pi - angle, angle), y)


@in_float32
def atan(x: Expr) -> Expr:
    return atan2(x, x.literal(1))


@in_float32
def asin(x: Expr) -> Expr:
    return atan2(x, sqrt((1 - x) * (1 + x)))


@in_float32
def acos(x: Expr) -> Expr:
    return atan2(sqrt((1 - x) * (1 + x)), x)


def _half_exp(x: Expr) -> Expr:
    """It stays finite a little longer than exp(x) does."""
    root = exp(x * 0.5)
    return root * 0.5 * root


@in_float32
def sinh(x: Expr) -> Expr:
    near_zero = x * series(x * x, lambda k: 1 / math.factorial(2 * k + 1), 1)
    half = _half_exp(abs(x))
    return where(abs(x) < 1, near_zero, with_sign_of(half - 0.25 / half, x))


@in_float32
def cosh(x: Expr) -> Expr:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def _log_of_sum(x: Expr, excess: Expr) -> Expr:
    """log(x + y), where y tends to x, and `excess` is x + y - 1 until that overflows."""
    return log1p(where(x > _LARGE, x, excess)) + where(x > _LARGE, math.log(2), x.literal(0))


@in_float32
def asinh(x: Expr) -> Expr:
    return with_sign_of(_log_of_sum(abs(x), abs(x) + x * x / (1 + sqrt(1 + x * x))), x)


@in_float32
def acosh(x: Expr) -> Expr:
    return where(x < 1, math.nan, _log_of_sum(x, x - 1 + sqrt((x - 1) * (x + 1))))


@in_float32
def atanh(x: Expr) -> Expr:
    return with_sign_of(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x)
