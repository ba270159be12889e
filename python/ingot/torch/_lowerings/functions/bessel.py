"""Bessel functions of the orders 0 and 1, and Airy's function.

Each is a power series near 0. Further out it is its asymptotic form, times a smooth function of 1/x
that is interpolated.
"""

import cmath
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ingot.torch._ir import Expr
from ingot.torch._lowerings.elementwise import equal, exp, is_infinite, log, pointwise, sqrt, where
from ingot.torch._lowerings.functions.approximation import integral, interpolated, series
from ingot.torch._lowerings.functions.elementary import cos, sin
from ingot.torch._lowerings.table import aten, prims

# Where each kind leaves its series.
_EDGE_OF_J, _EDGE_OF_I, _EDGE_OF_K, _EDGE_OF_AIRY = 3, 8, 2, 2


def _series(
    order: int, x: Expr, sign: int, edge: float, weight: Callable[[int], float] = lambda k: 1
) -> Expr:
    """Without weights, that of I if `sign` is 1, and that of J if it is -1."""

    def coefficient(k: int) -> float:
        return weight(k) / (math.factorial(k) * math.factorial(k + order))

    total = series(x * x * (sign / 4), coefficient, edge**2 / 4)
    return total * (x * 0.5) if order else total


def _logarithmic_series(order: int, x: Expr, sign: int, edge: float) -> Expr:
    """What the series of K and of Y have in common."""

    def mean_digamma(k: int) -> float:
        return sum(1 / j for n in (k, k + order) for j in range(1, n + 1)) / 2 - np.euler_gamma

    total = (log(x) - math.log(2)) * _series(order, x, sign, edge) - _series(
        order, x, sign, edge, mean_digamma
    )
    return where(equal(x, 0), 0, total) + sign / abs(x) if order else total


def _k_over_asymptote(order: float, inverse: complex) -> complex:
    """K(z) / (sqrt(pi / 2z) exp(-z)), at z = 1 / inverse."""
    area = integral(lambda u: np.exp(-u) * (u * (1 + u * inverse / 2)) ** (order - 0.5))
    return complex(area / math.gamma(order + 0.5))


def _wave(order: float, x: Expr, edge: float, phase: float) -> Expr:
    """The real part of Hankel's function H1(x), times sqrt(pi x / 2) and exp(i phase)."""

    def amplitude(inverse: float) -> complex:
        shift = phase - math.pi * (order / 2 + 1 / 4)
        return _k_over_asymptote(order, 1j * inverse) * cmath.exp(1j * shift)

    re = interpolated(lambda t: amplitude(t).real, 1 / x, 0, 1 / edge)
    im = interpolated(lambda t: amplitude(t).imag, 1 / x, 0, 1 / edge)
    return re * cos(x) - im * sin(x)


def _with_parity(order: int, x: Expr, of_size: Expr) -> Expr:
    return where(x < 0, -of_size, of_size) if order else of_size


def _j(order: int, x: Expr) -> Expr:
    far = _wave(order, abs(x), _EDGE_OF_J, 0) / sqrt(abs(x)) * math.sqrt(2 / math.pi)
    return where(
        abs(x) <= _EDGE_OF_J, _series(order, x, -1, _EDGE_OF_J), _with_parity(order, x, far)
    )


def _y(order: int, x: Expr) -> Expr:
    near = _logarithmic_series(order, x, -1, _EDGE_OF_J) * (2 / math.pi)
    far = _wave(order, x, _EDGE_OF_J, -math.pi / 2) / sqrt(x) * math.sqrt(2 / math.pi)
    return where(x <= _EDGE_OF_J, near, far)


def _i(order: int, x: Expr, is_scaled: bool = False) -> Expr:
    def flattened(inverse: float) -> float:
        angle = (np.arange(2048) + 0.5) * (math.pi / 2048)
        mean = np.mean(np.exp(np.sin(angle / 2) ** 2 * (-2 / inverse)) * np.cos(order * angle))
        return float(mean / math.sqrt(inverse))

    size = abs(x)
    near = _series(order, x, 1, _EDGE_OF_I)
    far = _with_parity(order, x, interpolated(flattened, 1 / size, 0, 1 / _EDGE_OF_I) / sqrt(size))
    if is_scaled:
        return where(size <= _EDGE_OF_I, near * exp(-size), far)
    return where(size <= _EDGE_OF_I, near, far * exp(size))


def _scaled_far_k(order: float, x: Expr, edge: float) -> Expr:
    return interpolated(lambda t: _k_over_asymptote(order, t).real, 1 / x, 0, 1 / edge)


def _k(order: int, x: Expr, is_scaled: bool = False) -> Expr:
    near = _logarithmic_series(order, x, 1, _EDGE_OF_K) * (1 if order else -1)
    far = _scaled_far_k(order, x, _EDGE_OF_K) / sqrt(x) * math.sqrt(math.pi / 2)
    if is_scaled:
        return where(x <= _EDGE_OF_K, near * exp(x), far)
    return where(x <= _EDGE_OF_K, near, far * exp(-x))


def _airy(x: Expr) -> Expr:
    def solution(power: int) -> Expr:
        """The one of y'' = xy that starts as x^power, divided by that."""

        def coefficient(k: int) -> float:
            return 1 / math.prod((3 * j + power) * (3 * j + power - 1) for j in range(1, k + 1))

        return series(x * x * x, coefficient, _EDGE_OF_AIRY**3)

    at_zero = 1 / (3 ** (2 / 3) * math.gamma(2 / 3))
    slope = -1 / (3 ** (1 / 3) * math.gamma(1 / 3))
    near = at_zero * solution(0) + slope * x * solution(1)
    # Further out it is a Bessel function of the order 1/3.
    size = abs(x)
    argument, edge = 2 * size * sqrt(size) / 3, 2 * _EDGE_OF_AIRY**1.5 / 3
    decay = 0.5 * exp(-argument) * _scaled_far_k(1 / 3, argument, edge)
    far = where(x < 0, _wave(1 / 3, argument, edge, math.pi / 6), decay) / sqrt(
        math.pi * sqrt(size)
    )
    return where(is_infinite(x), math.nan, where(size <= _EDGE_OF_AIRY, near, far))


for _n in 0, 1:
    pointwise(partial(_j, _n), getattr(prims, f"bessel_j{_n}"))
    pointwise(partial(_y, _n), getattr(aten, f"special_bessel_y{_n}"))
    pointwise(partial(_i, _n), getattr(prims, f"bessel_i{_n}"))
    pointwise(partial(_i, _n), getattr(aten, f"special_modified_bessel_i{_n}"))
    pointwise(partial(_i, _n, is_scaled=True), getattr(prims, f"bessel_i{_n}e"))
    pointwise(partial(_k, _n), getattr(aten, f"special_modified_bessel_k{_n}"))
    pointwise(
        partial(_k, _n, is_scaled=True), getattr(aten, f"special_scaled_modified_bessel_k{_n}")
    )
pointwise(_airy, aten.special_airy_ai.default)
pointwise(
    lambda x: where(is_infinite(x), 0, where(equal(x, 0), 1, sin(x) / x)), prims.spherical_bessel_j0
)
