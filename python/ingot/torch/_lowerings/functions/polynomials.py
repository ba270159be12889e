"""Orthogonal polynomials, by their recurrences. Each element has its own degree."""

import math
from collections.abc import Callable
from typing import Any

from ingot.torch._ir import Expr, Value, ir
from ingot.torch._lowerings.elementwise import (
    any_of,
    equal,
    fma,
    is_nan,
    patched,
    promoted,
    truncated,
    where,
)
from ingot.torch._lowerings.functions.elementary import acos, cos, sin
from ingot.torch._lowerings.table import Op, aten, lowers

# Takes x, k, and the polynomials of the degrees k and k - 1. Gives the next one.
Recurrence = Callable[[Expr, Expr, Expr, Expr], Expr]

# Past this degree, a Chebyshev polynomial is quicker by its angle.
_HIGH_DEGREE = 16
# Past these degrees, PyTorch gives NaN for a Hermite polynomial.
_HERMITE_LIMITS = {"float32": 128, "float64": 512}


def _operands(op: Op, x: Any, degree: Any) -> list[Value]:
    """PyTorch truncates the degree to an int64, which is negative if it doesn't fit."""
    whole = ir.map([promoted(op, degree)], lambda n: where(abs(n) < 2.0**63, truncated(n), -1))
    return list(ir.broadcast_together([promoted(op, x), whole]))


def _by_recurrence(x: Value, degree: Value, first: Value, recurrence: Recurrence) -> Value:
    """The polynomials of the degrees 0 and 1 are 1 and `first`, and those below are 0."""

    def goes_on(degree: Value, k: Any, current: Value) -> Value:
        return (degree.graph.dim_value(k).cast(x.dtype) < degree) & ~is_nan(current)

    def step(body: Any, count: Any, carried: list[Value]) -> list[Value]:
        _, current, previous = carried
        k, n = body.graph.dim_value(count + 1).cast(x.dtype), body.capture(degree)
        following = ir.map([body.capture(x), k, current, previous], recurrence)
        following = where(k < n, following, current)
        return [any_of(goes_on(n, count + 2, following)), following, current]

    ones = x.graph.full(x.shape, 1, x.dtype)
    last = ir.repeat_while([any_of(goes_on(degree, 1, first)), first, ones], step)[1]
    return where(degree < 0, 0, where(equal(degree, 0), 1, last))


def _chebyshev_by_angle(x: Expr, degree: Expr, first: Expr) -> Expr:
    x, n, first = (each.cast("float64") for each in (x, degree, first))
    angle, at_end = acos(x), where(equal(n % 2, 0), 1, x)
    inside = cos(n * angle) + (first - x) * sin(n * angle) / sin(angle)
    return where(equal(abs(x), 1), at_end * (1 + (first * x - 1) * n), inside).cast(degree.dtype)


def _chebyshev(kind: str, first_of: Callable[[Value], Value]) -> None:
    @lowers(getattr(aten, f"special_chebyshev_polynomial_{kind}"))
    def lower(op: Op, x: Any, degree: Any) -> Value:
        x, degree = _operands(op, x, degree)
        first, is_high = first_of(x), (degree > _HIGH_DEGREE) & (abs(x) <= 1)
        low = _by_recurrence(
            x, where(is_high, 0, degree), first, lambda x, k, q, p: fma(x + x, q, -p)
        )
        return patched(low, is_high, _chebyshev_by_angle, x, degree, first)

    @lowers(getattr(aten, f"special_shifted_chebyshev_polynomial_{kind}"))
    def lower_shifted(op: Op, x: Any, degree: Any) -> Value:
        return lower(op, 2 * promoted(op, x) - 1, degree)


_chebyshev("t", lambda x: x)
_chebyshev("u", lambda x: 2 * x)
_chebyshev("v", lambda x: 2 * x - 1)
_chebyshev("w", lambda x: 2 * x + 1)


def _hermite(operator: Any, gain: int) -> None:
    @lowers(operator)
    def lower(op: Op, x: Any, degree: Any) -> Value:
        x, degree = _operands(op, x, degree)
        is_high = degree > _HERMITE_LIMITS[x.dtype]
        low = _by_recurrence(
            x,
            where(is_high, 0, degree),
            gain * x,
            lambda x, k, q, p: fma(gain * x, q, -gain * k * p),
        )
        return where(is_high, math.nan, low)


_hermite(aten.special_hermite_polynomial_h, 2)
_hermite(aten.special_hermite_polynomial_he, 1)


@lowers(aten.special_laguerre_polynomial_l)
def _laguerre(op: Op, x: Any, degree: Any) -> Value:
    x, degree = _operands(op, x, degree)
    degree = where(equal(x, 0) & (degree > 0), 0, degree)
    return _by_recurrence(
        x, degree, 1 - x, lambda x, k, q, p: fma(2 * k + (1 - x), q, -k * p) / (k + 1)
    )


@lowers(aten.special_legendre_polynomial_p)
def _legendre(op: Op, x: Any, degree: Any) -> Value:
    x, degree = _operands(op, x, degree)
    # At the ends, only the degree's parity matters.
    degree = where(equal(abs(x), 1) & (degree > 0), degree % 2, degree)
    return _by_recurrence(
        x, degree, x, lambda x, k, q, p: fma((2 * k + 1) * x, q, -k * p) / (k + 1)
    )
