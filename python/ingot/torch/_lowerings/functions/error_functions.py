"""The tails and the inverses of the error function."""

import math

import numpy as np

from ingot.torch._ir import Expr
from ingot.torch._lowerings.elementwise import (
    equal,
    erf,
    exp,
    floor,
    log,
    minimum,
    pointwise,
    sqrt,
    where,
)
from ingot.torch._lowerings.functions.approximation import integral, interpolated
from ingot.torch._lowerings.functions.elementary import in_float32
from ingot.torch._lowerings.table import prims


def _exact_erfcx(x: float) -> float:
    scale = 1 / (1 + 2 * x)
    area = integral(lambda u: np.exp(-u * scale * (u * scale + 2 * x)))
    return float(area * scale * 2 / math.sqrt(math.pi))


def _erfcx_of_positive(x: Expr) -> Expr:
    def flattened(u: float) -> float:
        return _exact_erfcx(4 / u - 4) * (4 / u - 3.5)

    return interpolated(flattened, 4 / (4 + x), 0, 1) / (x + 0.5)


def _exp_of_square(x: Expr, sign: int) -> Expr:
    """The square is split into an exact part and a small one, since exp magnifies its error."""
    size = minimum(abs(x), 30)
    head = floor(size * 64) / 64
    return exp(sign * head * head) * exp(sign * (size - head) * (size + head))


def _erfcx(x: Expr) -> Expr:
    tail = _erfcx_of_positive(abs(x))
    return where(x < 0, 2 * _exp_of_square(x, 1) - tail, tail)


@in_float32
def erfc(x: Expr) -> Expr:
    return where(x < 0.5, 1 - erf(x), _exp_of_square(x, -1) * _erfcx_of_positive(x))


def _exact_gain(depth: float) -> float:
    """erfinv(x) / x, where 1 - x^2 = exp(-depth). Newton's method finds it from log(1 - x)."""
    x, y = math.sqrt(-math.expm1(-depth)), math.sqrt(depth)
    for _ in range(6):
        scaled = _exact_erfcx(y)
        y += (math.log(scaled) - y * y + depth + math.log1p(x)) * scaled * math.sqrt(math.pi) / 2
    return y / x


def _inverse_erf(x: Expr, gap: Expr, least_gap: float) -> Expr:
    """`gap` is 1 - x^2, which the caller may know better than `x` tells."""
    depth, edge = -log(gap), 2.6
    gain = interpolated(_exact_gain, depth, 0, edge**2)
    while edge**2 < -math.log(least_gap):
        further = interpolated(lambda root: _exact_gain(root**2), sqrt(depth), edge, 2 * edge)
        gain, edge = where(depth > edge**2, further, gain), 2 * edge
    return x * where(equal(gap, 0), math.inf, gain)


def _erfinv(x: Expr) -> Expr:
    return _inverse_erf(x, (1 - x) * (1 + x), float(np.finfo(x.dtype).eps))


def _ndtri(p: Expr) -> Expr:
    least = float(np.finfo(p.dtype).smallest_subnormal)
    return math.sqrt(2) * _inverse_erf(2 * p - 1, 4 * p * (1 - p), least)


pointwise(_erfcx, prims.erfcx)
pointwise(_erfinv, prims.erf_inv)
pointwise(_ndtri, prims.ndtri)
