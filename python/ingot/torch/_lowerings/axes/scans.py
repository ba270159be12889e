"""Reductions of every prefix along an axis."""

import math
from typing import Any

from ingot.torch._ir import Expr, Value, ir
from ingot.torch._lowerings.axes.reductions import combiner, comparable
from ingot.torch._lowerings.elementwise import equal, exp, is_nan, maximum, minimum, where
from ingot.torch._lowerings.moves.movement import at_least_1d
from ingot.torch._lowerings.table import Op, aten, lowers


def _scanned(op: Op, x: Value, name: str, dim: int) -> Value:
    return ir.reshape(ir.cumulative(at_least_1d(x), combiner(name, x.dtype), dim), op.shape)


@lowers(aten.cumsum.default)
def _cumsum(op: Op, x: Value, dim: int) -> Value:
    return _scanned(op, x.cast(op.dtype), "add", dim)


@lowers(aten.cumprod.default)
def _cumprod(op: Op, x: Value, dim: int) -> Value:
    # Eager PyTorch multiplies in float64, so a product may come back from beyond float32's range.
    wide = "float64" if op.dtype == "float32" else op.dtype
    return _scanned(op, x.cast(op.dtype).cast(wide), "mul", dim)


def _running_extreme(name: str, operator: Any) -> None:
    @lowers(operator)
    def lower(op: Op, x: Value, dim: int) -> list[Value]:
        x = comparable(at_least_1d(x))
        extremes = ir.cumulative(x, name, dim)
        # The last of equal elements counts, and so does the last NaN.
        records = where(equal(x, extremes) | is_nan(x), op.graph.iota(x.shape, dim), 0)
        return [ir.reshape(extremes, op.shape), _scanned(op, records, "max", dim)]


_running_extreme("max", aten.cummax.default)
_running_extreme("min", aten.cummin.default)


def _log_add_exp(a: Expr, b: Expr) -> Expr:
    low, high = minimum(a, b), maximum(a, b)
    # Equal infinities have no difference.
    return high + ir.apply("log1p", [exp(where(equal(low, high), 0, low - high))])


@lowers(aten.logcumsumexp.default, aten._logcumsumexp.default)
def _logcumsumexp(op: Op, x: Value, dim: int) -> Value:
    # Each step rounds, and a long row's small terms would be lost in float32.
    rows = ir.move_axis(at_least_1d(x).cast("float64"), dim, -1)
    return ir.reshape(ir.move_axis(ir.scan(rows, -math.inf, _log_add_exp), -1, dim), op.shape)
