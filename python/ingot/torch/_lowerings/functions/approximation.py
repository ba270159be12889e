"""Polynomials that stand for functions, to the precision of their argument's type.

Their coefficients are worked out during the import, so none is stored.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ingot.torch._ir import Expr
from ingot.torch._lowerings.elementwise import fma

# Terms that are smaller than this share of the largest are dropped.
_NEGLIGIBLE = {"float32": 2e-8, "float64": 3e-16}
_NODES = 48


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The constant term comes first."""
    total = x.literal(float(coefficients[-1]))
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, float(coefficient))
    return total


def series(x: Expr, coefficient: Callable[[int], float], limit: float) -> Expr:
    """A power series, with the terms that matter while |x| <= limit."""
    least = _NEGLIGIBLE[x.dtype] * abs(coefficient(0))
    count = next(k for k in itertools.count(2) if abs(coefficient(k)) * limit**k < least)
    return polynomial(x, [coefficient(k) for k in range(count)])


def interpolated(function: Callable[[float], float], x: Expr, low: float, high: float) -> Expr:
    """A smooth function between `low` and `high`, as a sum of Chebyshev polynomials."""
    # Whole turns are taken out in integers, which keeps the high orders clear of noise.
    steps = np.outer(np.arange(_NODES), 2 * np.arange(_NODES) + 1) % (4 * _NODES)
    basis = np.cos(steps * (math.pi / (2 * _NODES)))
    middle, radius = (low + high) / 2, (high - low) / 2
    values = np.array([function(middle + radius * node) for node in basis[1]])
    weights = (basis * values).sum(axis=1) * (2 / _NODES)
    last = np.flatnonzero(abs(weights) > _NEGLIGIBLE[x.dtype] * abs(values).max())[-1]
    # This is Clenshaw's recurrence.
    doubled = (x - middle) * (2 / radius)
    current = following = x.literal(0)
    for weight in weights[last:0:-1]:
        current, following = fma(doubled, current, float(weight) - following), current
    return fma(doubled * 0.5, current, float(weights[0]) / 2 - following)


def integral(function: Callable[[Any], Any]) -> Any:
    """From 0 to infinity, of a function of arrays that falls at least as fast as exp(-u).

    In the logarithm of u, the trapezoid rule converges exponentially.
    """
    u = np.exp(np.arange(-80 * 16, 4 * 16) / 16)
    return (function(u) * u).sum() / 16
