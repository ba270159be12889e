"""Sampling images at the points of a grid, in two or three dimensions.

The tensors here have the axes [batch, channel, one for the taps along each spatial axis, point].
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from ingot.torch._ir import Expr, Size, Value, ir
from ingot.torch._lowerings.elementwise import equal, is_nan, maximum, minimum, scalar, where
from ingot.torch._lowerings.images.upsampling import cubic_weight, linear_weight
from ingot.torch._lowerings.table import Op, along, aten, lowers, widened

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)

_floor, _round = scalar("floor"), scalar("round")


class _Taps(NamedTuple):
    """Along one axis. `slopes` are the weights' derivatives by the grid's coordinate."""

    positions: Value
    is_inside: Value
    weights: Value
    slopes: Value


def _cubic_slope(distance: Expr, a: float = -0.75) -> Expr:
    d = abs(distance)
    slope = where(d <= 1, (3 * (a + 2) * d - 2 * (a + 3)) * d, (3 * a * d - 10 * a) * d + 8 * a)
    return where(distance < 0, -slope, slope)


class _Sampler:
    def __init__(
        self, op: Op, image: Value, grid: Value, mode: int, padding: int, aligns_corners: bool
    ) -> None:
        if grid.dtype != widened(grid.dtype):
            op.prefer_eager(f"PyTorch rounds the positions to {grid.dtype} at every step")
        self._op, self._mode, self._padding, self._aligns = op, mode, padding, aligns_corners
        batch, channels, *sizes = image.shape
        self._rank, self._points = len(sizes), math.prod(grid.shape[1:-1])
        self.tap_axes = list(range(2, 2 + self._rank))
        self.planes = ir.reshape(image, [batch, channels, math.prod(sizes)])
        grid = ir.reshape(ir.widen(grid), [batch, self._points, self._rank])
        # A point's coordinates start with that of the last axis.
        self.taps = [
            self._taps(
                self.aligned(ir.move_axis(ir.slice(grid, 2, self._rank - 1 - k, 1), 2, 1)), k, size
            )
            for k, size in enumerate(sizes)
        ]
        self.is_inside = functools.reduce(operator.and_, (x.is_inside for x in self.taps))
        offsets = sum(
            x.positions * op.tensor(math.prod(sizes[k + 1 :]), "int64")
            for k, x in enumerate(self.taps)
        )
        self.offsets = where(self.is_inside, offsets, 0)

    def aligned(self, x: Value) -> Value:
        """For a tensor with an element for each channel of each point."""
        return ir.reshape(x, [*x.shape[:2], *[1] * self._rank, self._points])

    def elements(self) -> Value:
        shape = self.planes.shape[:2] + self.offsets.shape[2:]
        read = ir.gather(self.planes, shape, lambda i: [i[0], i[1], self.offsets])
        return where(self.is_inside, ir.widen(read), 0)

    def weights(self, derived: int | None = None) -> Value:
        """Or their derivatives by the coordinate along one axis."""
        factors = (x.slopes if k == derived else x.weights for k, x in enumerate(self.taps))
        product = functools.reduce(operator.mul, factors)
        # At a point that isn't finite, eager PyTorch gives NaN in two dimensions, and 0 in three.
        return product if self._rank == 2 else where(self.is_inside, product, 0)

    def _taps(self, x: Value, axis: int, length: Size) -> _Taps:
        size = self._op.tensor(length, x.dtype)
        gain = (size - 1 if self._aligns else size) / 2
        x = (x + 1) * gain if self._aligns else (x + 1) * gain - 0.5
        if self._mode != _CUBIC:
            x, slope = self._padded(x, size)
            gain = gain * slope
        if self._mode == _NEAREST:
            positions = _round(x)
            weights, slopes = (self._op.tensor(each, x.dtype) for each in (1, 0))
        else:
            radius = 2 if self._mode == _CUBIC else 1
            steps = self._op.graph.iota([2 * radius], lambda i: i[0] + 1 - radius).cast(x.dtype)
            steps = along(steps, 2 + axis, x.rank)
            positions, distances = _floor(x) + steps, x - _floor(x) - steps
            if self._mode == _CUBIC:
                positions = self._padded(positions, size)[0]
                weights, slopes = (ir.map([distances], f) for f in (cubic_weight, _cubic_slope))
            else:
                weights, slopes = ir.map([distances], linear_weight), 2 * steps - 1
        is_inside = (positions > -1) & (positions < size)
        return _Taps(positions.cast("int64"), is_inside, weights, slopes * gain)

    def _padded(self, x: Value, size: Value) -> tuple[Value, Value]:
        """Moves a coordinate into the image, and gives the derivative of that."""
        slope = self._op.tensor(1, x.dtype)
        if self._padding == _ZEROS:
            return x, slope
        if self._padding == _REFLECTION:
            low, period = (0, 2 * (size - 1)) if self._aligns else (-0.5, 2 * size)
            distance = abs(x - low)
            phase = distance - _floor(distance / period) * period
            slope = where((x < low) ^ (phase > period - phase), -slope, slope)
            x = where(equal(period, 0), 0, minimum(phase, period - phase) + low)
        x = where(is_nan(x), 0 if self._rank == 2 else size - 1, x)
        return minimum(maximum(x, 0), size - 1), where((x > 0) & (x < size - 1), slope, 0)


@lowers(aten.grid_sampler_2d.default, aten.grid_sampler_3d.default)
def _grid_sample(op: Op, image: Value, grid: Value, mode: int, padding: int, aligns: bool) -> Value:
    sampler = _Sampler(op, image, grid, mode, padding, aligns)
    return ir.reshape(ir.sum(sampler.elements() * sampler.weights(), sampler.tap_axes), op.shape)


@lowers(aten.grid_sampler_2d_backward.default, aten.grid_sampler_3d_backward.default)
def _grid_sample_backward(
    op: Op,
    gradient: Value,
    image: Value,
    grid: Value,
    mode: int,
    padding: int,
    aligns: bool,
    wanted: Sequence[bool],
) -> list[Value]:
    sampler = _Sampler(op, image, grid, mode, padding, aligns)
    gradient = sampler.aligned(ir.widen(gradient))

    # With the channels last, the scatter adds whole vectors.
    shares = where(sampler.is_inside, gradient * sampler.weights(), 0)
    shares, offsets, planes = (
        ir.move_axis(x, 1, -1) for x in (shares, sampler.offsets, sampler.planes)
    )
    zeros = op.graph.full(planes.shape, 0, shares.dtype)
    by_image = ir.scatter(zeros, shares, lambda i: [i[0], offsets, i[-1]], "add")

    by_tap = ir.sum(sampler.elements() * gradient, [1], True)
    by_axis = [
        ir.sum(by_tap * sampler.weights(axis), sampler.tap_axes)
        for axis in reversed(range(image.rank - 2))
    ]
    by_grid = ir.move_axis(ir.concat(by_axis, 1), 1, -1)
    if mode == _NEAREST:
        by_grid = op.graph.full(grid.shape, 0, grid.dtype)
    return [ir.reshape(ir.move_axis(by_image, -1, 1), image.shape), ir.reshape(by_grid, grid.shape)]
