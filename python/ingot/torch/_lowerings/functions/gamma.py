"""The gamma function's relatives. Most cancel many digits, so they are computed in float64."""

import functools
import math
from collections.abc import Callable
from typing import Any

from ingot.torch._ir import Expr, Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import (
    ceil,
    computed,
    equal,
    exp,
    floor,
    is_infinite,
    log,
    minimum,
    nearest,
    not_equal,
    patched,
    pointwise,
    promoted,
    sqrt,
    where,
)
from ingot.torch._lowerings.functions.approximation import interpolated, series
from ingot.torch._lowerings.functions.elementary import log1p, natural_power, sin
from ingot.torch._lowerings.functions.error_functions import erfc
from ingot.torch._lowerings.functions.float_bits import with_sign_of
from ingot.torch._lowerings.table import Op, aten, lowers, prims

# Up to this shape, that many terms give the incomplete gamma function to float32's precision.
_LARGE_SHAPE = 50
_SERIES_TERMS = 56
_FRACTION_TERMS = 28


def _in_float64(formula: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda *x: formula(*(each.cast("float64") for each in x)).cast(x[0].dtype)


def _log_gamma(x: Expr) -> Expr:
    if x.dtype == "float64":
        return ir.log_gamma(x)

    def stirling_rest(inverse: float) -> float:
        return math.lgamma(1 / inverse) - (1 / inverse - 0.5) * (-math.log(inverse) - 1)

    size = abs(x)
    logarithm = log(size)
    # With its zeros at 1 and 2 as factors, it keeps its digits near them.
    t = where(size < 1, size, size - 1)
    near = t * (t - 1) * interpolated(lambda t: math.lgamma(1 + t) / (t * (t - 1)), t, 0, 3)
    far = (size - 0.5) * (logarithm - 1) + interpolated(stirling_rest, 1 / size, 0, 1 / 4)
    direct = where(size < 1, near - logarithm, where(size < 4, near, far))
    offset = abs(x - nearest(x))
    sinc = series(
        offset * offset, lambda k: (-(math.pi**2)) ** k / math.factorial(2 * k + 1), 1 / 4
    )
    reflected = where(equal(offset, 0), math.inf, -log(offset * sinc) - logarithm - direct)
    return where(is_infinite(x), math.inf, where(x < 0, reflected, direct))


@_in_float64
def _digamma(x: Expr) -> Expr:
    return where(equal(x, 0), -1 / x, ir.digamma(x))


pointwise(_log_gamma, prims.lgamma)
pointwise(_digamma, prims.digamma)


def _hurwitz_zeta(s: Value, q: Value, to_minus_s: Callable[[Expr, Expr], Expr]) -> Value:
    def of_positive(s: Expr, q: Expr) -> Expr:
        return ir.sum_of_powers(s, q, lambda x: to_minus_s(x, s))

    def of_others(s: Expr, q: Expr) -> Expr:
        # The negative terms are those from the last one down, less those below the first.
        below = of_positive(s, ceil(q) - q) - of_positive(s, 1 - q)
        total = of_positive(s, q - floor(q)) + where(equal(s % 2, 0), below, -below)
        return where(equal(q, floor(q)), math.inf, where(equal(s, floor(s)), total, math.nan))

    s, q = ir.broadcast_together([s.cast("float64"), q.cast("float64")])
    total = patched(ir.map([s, q], of_positive), q <= 0, of_others, s, q)
    return where(equal(s, 1), math.inf, where(s < 1, math.nan, total))


@lowers(prims.zeta)
def _zeta(op: Op, s: Any, q: Any) -> Value:
    s, q = promoted(op, s), promoted(op, q)
    # A larger exponent has the same powers, but would overflow in the series.
    total = _hurwitz_zeta(minimum(s, 1e20), q, lambda x, s: x**-s)
    return where(equal(s, math.inf) & (q > 1), math.nan, total)


def _trigamma(x: Expr) -> Expr:
    def direct(q: Expr) -> Expr:
        total = ir.sum_of_powers(q.literal(2), q, lambda x: 1 / (x * x))
        return where(is_infinite(q), 0, total)

    total = _in_float64(direct)(where(x < 0.5, 1 - x, x))
    return where(x < 0.5, natural_power(math.pi / sin(math.pi * x), 2) - total, total)


@lowers(aten.polygamma.default)
def _polygamma(op: Op, order: int, x: Value) -> Value:
    if order in (0, 1):
        return computed(op, _trigamma if order else _digamma, x)
    if not 0 < order <= 170:
        raise Unsupported("its order is out of range")
    s = op.tensor(order + 1, "float64")
    total = _hurwitz_zeta(s, promoted(op, x), lambda x, _: natural_power(1 / x, order + 1))
    return total * float((-1) ** (order + 1) * math.factorial(order))


def _tail_by_terms(a: Expr, x: Expr) -> Expr:
    """The lower tail by its series if x < a + 1, and else the upper one by its continued fraction.

    Each is evaluated from its last term, as a numerator and a denominator, with one division.
    """
    x = minimum(x, 1e4)
    above = below = a.literal(1)
    for k in range(_SERIES_TERMS, 0, -1):
        below = below * (a + k)
        above = below + x * above
    lower = above / below
    above, below = a.literal(0), a.literal(1)
    for k in range(_FRACTION_TERMS, 0, -1):
        above, below = (a - k) * k * below, (x - a + (2 * k + 1)) * below + above
    upper = a * below / ((x - a + 1) * below + above)
    return exp(a * log(x) - x - ir.log_gamma(a + 1)) * where(x < a + 1, lower, upper)


def _tail_of_large_shape(a: Expr, x: Expr) -> Expr:
    """The same tail, by two terms of Temme's uniform expansion."""
    excess = (x - a) / a
    eta = with_sign_of(sqrt(2 * (excess - log1p(excess))), excess)
    near = -1 / 3 + eta * (1 / 12 - eta * (2 / 135)) - (1 / 540 + eta / 288) / a
    u, v = 1 / excess, 1 / eta
    far = u - v + (v * v * v - u * (u * (u + 1) + 1 / 12)) / a
    rest = exp(a * eta * eta * -0.5) / sqrt(2 * math.pi * a) * where(abs(excess) < 0.01, near, far)
    side = where(x < a + 1, -1, a.literal(1))
    return 0.5 * erfc(side * eta * sqrt(a / 2)) + side * rest


def _incomplete_gamma(op: Op, a: Any, x: Any, is_upper: bool) -> Value:
    def finish(tail: Expr, a: Expr, x: Expr) -> Expr:
        is_extreme = is_infinite(a) | is_infinite(x) | equal(a, 0) | equal(x, 0)
        inside = where(not_equal(x < a + 1, is_upper), tail, 1 - tail)
        is_defined = (a >= 0) & (x >= 0) & ~(is_extreme & equal(a, x))
        at_extreme = equal(x < a, is_upper).cast(a.dtype)
        return where(is_defined, where(is_extreme, at_extreme, inside), math.nan)

    if op.dtype == "float64":
        raise Unsupported("Ingot computes it only to the precision of float32")
    a, x = ir.broadcast_together([promoted(op, each).cast("float64") for each in (a, x)])
    tail = patched(ir.map([a, x], _tail_by_terms), a > _LARGE_SHAPE, _tail_of_large_shape, a, x)
    return ir.map([tail, a, x], finish)


lowers(prims.igamma)(functools.partial(_incomplete_gamma, is_upper=False))
lowers(prims.igammac)(functools.partial(_incomplete_gamma, is_upper=True))
