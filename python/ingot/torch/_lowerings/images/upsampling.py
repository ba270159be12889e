"""Resizing images, one axis at a time.

A filter gives each output a few taps. They are computed in the graph, in the types and the order
that eager PyTorch uses, and are folded where sizes are fixed. A gradient applies the transposed
taps, so it gathers too.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ingot.torch._ir import Expr, Size, Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import equal, maximum, minimum, scalar, where
from ingot.torch._lowerings.moves.movement import with_trailing_axes
from ingot.torch._lowerings.moves.scatters import counts_of
from ingot.torch._lowerings.table import Op, aten, is_float, lowers, replaced, widened

_floor, _sin = scalar("floor"), scalar("sin")

# More taps than this are summed in a loop.
_MOST_UNROLLED_TAPS = 16


class _Taps(NamedTuple):
    """Matrices with a row for each output. The positions ascend along both of their axes."""

    positions: Value
    weights: Value
    # Rows may differ in length. A weight of 0 wouldn't do, as it turns an infinity into NaN.
    is_used: Value | None = None


class _Axis(NamedTuple):
    op: Op
    source: Size
    target: Size
    factor: float | None
    aligns_corners: bool

    def real(self, x: Any) -> Value:
        return self.op.tensor(x, "float64" if self.op.dtype == "float64" else "float32")

    def outputs(self) -> Value:
        return self.real(self.op.graph.iota([self.target, 1], 0))

    def step(self) -> Value:
        """The distance in the input between two outputs."""
        if self.aligns_corners:
            gaps = self.real(self.target - 1)
            return where(gaps > 0, self.real(self.source - 1) / gaps, 0)
        if self.factor:
            return self.real(1 / self.factor)
        return self.real(self.source) / self.real(self.target)

    def coordinates(self) -> Value:
        i = self.outputs()
        return self.step() * i if self.aligns_corners else self.step() * (i + 0.5) - 0.5

    def clamped(self, positions: Value) -> Value:
        return minimum(
            maximum(positions.cast("int64"), 0), self.op.tensor(self.source - 1, "int64")
        )

    def is_scaled_by(self, factor: int) -> bool:
        return bool(self.target == factor * self.source and self.factor in (None, factor))

    def refuse_by_chance(self, factor: int) -> None:
        """Some of PyTorch's kernels ignore the given factor if the sizes have this ratio."""
        if self.factor not in (None, factor):
            gap = self.target - factor * self.source
            why = f"the factor {self.factor} gives the size that {factor} does"
            self.op.graph.require_le(1, ir.max_size(gap, -gap), why)


def linear_weight(distance: Expr) -> Expr:
    return maximum(1 - abs(distance), 0)


def cubic_weight(distance: Expr, a: float = -0.75) -> Expr:
    d = abs(distance)
    far = where(d >= 2, 0, a * (d - 1) * (d - 2) * (d - 2))
    return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, far)


def _lanczos_weight(distance: Expr) -> Expr:
    x = distance * math.pi
    return where(equal(x, 0), 1, where(abs(distance) < 3, 3 * _sin(x) * _sin(x / 3) / (x * x), 0))


def _nearest(axis: _Axis, offset: float = 0) -> _Taps:
    if axis.op.dtype == "float64":
        axis.op.prefer_eager("PyTorch's kernels for float64 round the positions differently")
    if not offset:
        axis.refuse_by_chance(2)
    positions = axis.clamped(_floor((axis.outputs() + offset) * axis.step()))
    return _Taps(positions, ir.broadcast_to(axis.real(1), positions.shape))


def _nearest_exact(axis: _Axis) -> _Taps:
    return _nearest(axis, 0.5)


def _around(axis: _Axis, points: Value, radius: int, weight: Callable[[Expr], Expr]) -> _Taps:
    below = minimum(_floor(points), axis.real(axis.source - 1))
    offsets = axis.real(axis.op.graph.iota([2 * radius], lambda i: i[0] + 1 - radius))
    weights = ir.map([minimum(points - below, 1) - offsets], weight)
    return _Taps(axis.clamped(below + offsets), weights)


def _linear(axis: _Axis) -> _Taps:
    return _around(axis, maximum(axis.coordinates(), 0), 1, linear_weight)


def _cubic(axis: _Axis) -> _Taps:
    return _around(axis, axis.coordinates(), 2, cubic_weight)


def _runs(starts: Value, ends: Value) -> tuple[Value, Value]:
    """The positions from each start up to its end, in rows of one length, and which are its own."""
    longest = ir.bind_dim(maximum(ir.reduce(ends - starts, "max", [0, 1]), 1), "a count of taps")
    positions = starts + starts.graph.iota([longest], 0)
    return maximum(minimum(positions, ends - 1), 0), positions < ends


def _antialiased(radius: int, weight: Callable[[Expr], Expr]) -> Callable[[_Axis], _Taps]:
    """The filter stretches by as much as the axis shrinks, and ends at the image's border."""

    def taps(axis: _Axis) -> _Taps:
        stretch, centers = maximum(axis.step(), 1), axis.step() * (axis.outputs() + 0.5)
        starts, ends = (
            (centers + side * stretch + 0.5).cast("int64") for side in (-radius, radius)
        )
        positions, is_used = _runs(maximum(starts, 0), axis.clamped(ends - 1) + 1)
        distances = (axis.real(positions) - centers + 0.5) / stretch
        weights = where(is_used, ir.map([distances], weight), 0)
        total = ir.sum(weights, [1], True)
        return _Taps(positions, where(equal(total, 0), weights, weights / total), is_used)

    return taps


def _transposed(taps: _Taps, size: Size) -> _Taps:
    """The outputs that read one input are consecutive, as the positions ascend."""

    def outputs_up_to(positions: Value) -> Value:
        counts = ir.slice(counts_of(positions, size + 1), 0, 0, size)
        return ir.unsqueeze(ir.cumulative(counts, "add", 0), [1])

    first, last = (ir.reduce(taps.positions, name, [1]) for name in ("min", "max"))
    outputs, is_used = _runs(outputs_up_to(last + 1), outputs_up_to(first))
    reads_it = equal(ir.take(taps.positions, outputs, 0), outputs.graph.iota([size, 1, 1], 0))
    weights = ir.sum(where(reads_it, ir.take(taps.weights, outputs, 0), 0), [2])
    return _Taps(outputs, weights, is_used)


def _filtered(x: Value, dim: int, taps: _Taps) -> Value:
    def terms(positions: Value, weights: Value, is_used: Value | None) -> Value:
        trailing = x.rank - 1 - dim
        products = ir.take(x, positions, dim) * with_trailing_axes(weights, trailing)
        return (
            products
            if is_used is None
            else where(with_trailing_axes(is_used, trailing), products, 0)
        )

    def column(table: Value | None, k: int) -> Value | None:
        return None if table is None else ir.stored(ir.squeeze(ir.slice(table, 1, k, 1), [1]))

    count = taps.positions.shape[1]
    if not ir.provably_le(count, _MOST_UNROLLED_TAPS):
        by_tap = (None if x is None else ir.stored(ir.transpose(x, [1, 0])) for x in taps)
        return ir.sum(terms(*by_tap), [dim])
    each = (terms(*(column(table, k) for table in taps)) for k in range(count))
    return functools.reduce(operator.add, each)


def _repeats(axis: _Axis, make_taps: Any) -> int | None:
    """How often each element is repeated, if that is all that happens."""
    if axis.is_scaled_by(1):
        return 1
    factor = axis.target // axis.source
    if make_taps not in (_nearest, _nearest_exact) or not isinstance(factor, int):
        return None
    # A step that float32 rounds down may fall short of an element, in eager PyTorch too.
    is_exact = axis.is_scaled_by(factor) and float(np.float32(1 / factor)) >= 1 / factor
    return factor if is_exact else None


def _resized(x: Value, dim: int, axis: _Axis, make_taps: Callable[[_Axis], _Taps]) -> Value:
    if factor := _repeats(axis, make_taps):
        shape = replaced(x.shape, dim, axis.target)
        return ir.view(x, shape, lambda i: replaced(i, dim, i[dim] // factor))
    axis.refuse_by_chance(1)
    taps = make_taps(axis)
    if make_taps in (_nearest, _nearest_exact):
        return ir.take(x, ir.squeeze(taps.positions, [1]), dim)
    if not is_float(x.dtype):
        raise Unsupported("it doesn't interpolate integers")
    return _filtered(x, dim, taps)


def _restored(gradient: Value, dim: int, axis: _Axis, make_taps: Callable[[_Axis], _Taps]) -> Value:
    if factor := _repeats(axis, make_taps):
        copies = (ir.slice(gradient, dim, k, axis.source, factor) for k in range(factor))
        return functools.reduce(operator.add, copies)
    axis.refuse_by_chance(1)
    return _filtered(gradient, dim, _transposed(make_taps(axis), axis.source))


def _axes(op: Op, source: Sequence[Size], target: Sequence[Size], rest: Any) -> dict[int, _Axis]:
    """`rest` has any `align_corners`, and then the factors, which may be one list or one None."""
    aligns = rest[0] is True
    factors = rest[1:] if isinstance(rest[0], bool) else rest
    if len(factors) == 1 and isinstance(factors[0], list | None):
        factors = factors[0] or [None] * (len(source) - 2)
    if not all(isinstance(factor, int | float | None) for factor in factors):
        raise Unsupported("a factor is known only at run time")
    return {
        dim: _Axis(op, source[dim], target[dim], factor if factor and factor > 0 else None, aligns)
        for dim, factor in enumerate(factors, 2)
    }


def _in_order(x: Value, op: Op) -> list[int]:
    """The last axis gathers single elements, so its turn is when the tensor is smallest."""
    dims = list(range(2, x.rank))
    grows = ir.estimate(math.prod(op.shape[2:-1])) > ir.estimate(math.prod(x.shape[2:-1]))
    return dims[::-1] if grows else dims


FILTERS: dict[Any, Callable[[_Axis], _Taps]] = {
    **{getattr(aten, f"upsample_nearest{rank}d"): _nearest for rank in (1, 2, 3)},
    **{getattr(aten, f"_upsample_nearest_exact{rank}d"): _nearest_exact for rank in (1, 2, 3)},
    aten.upsample_linear1d: _linear,
    aten.upsample_bilinear2d: _linear,
    aten.upsample_trilinear3d: _linear,
    aten.upsample_bicubic2d: _cubic,
    aten._upsample_bilinear2d_aa: _antialiased(1, linear_weight),
    aten._upsample_bicubic2d_aa: _antialiased(2, functools.partial(cubic_weight, a=-0.5)),
    aten._upsample_lanczos2d_aa: _antialiased(3, _lanczos_weight),
}


def backward_of(upsampling: Any) -> Any:
    return getattr(aten, f"{upsampling.__name__}_backward").default


def _register(upsampling: Any, make_taps: Callable[[_Axis], _Taps]) -> None:
    @lowers(upsampling.default, upsampling.vec)
    def forward(op: Op, x: Value, sizes: Any, *rest: Any) -> Value:
        axes, x = _axes(op, x.shape, op.shape, rest), x.cast(widened(x.dtype))
        for dim in _in_order(x, op):
            x = _resized(x, dim, axes[dim], make_taps)
        return x

    @lowers(backward_of(upsampling))
    def backward(op: Op, gradient: Value, sizes: Any, input_sizes: Any, *rest: Any) -> Value:
        axes, gradient = _axes(op, op.shape, gradient.shape, rest), ir.widen(gradient)
        for dim in _in_order(gradient, op):
            gradient = _restored(gradient, dim, axes[dim], make_taps)
        return gradient


for _each in FILTERS.items():
    _register(*_each)
