"""Sliding windows as tensors of their own, and the sums that put them back."""

import math
from collections.abc import Sequence
from typing import Any

from ingot.torch._ir import Shape, Size, Value, ir
from ingot.torch._lowerings.axes.reductions import reduced
from ingot.torch._lowerings.moves.movement import at_least_1d
from ingot.torch._lowerings.table import Op, aten, each_axis, lowers, replaced


def _overlap_added(
    windows: Value, axis: int, size: Size, stride: int, dilation: int = 1, padding: int = 0
) -> Value:
    """`axis` counts the windows, and the last axis runs through each. Each sum is a gather."""
    length = windows.shape[-1]
    terms = -(-length // stride) if dilation == 1 else length

    def source(i: Shape) -> Shape:
        position = i[axis] + padding
        tap = position % stride + i[-1] * stride if dilation == 1 else i[-1]
        start = position - tap * dilation
        # The remainder indexes an axis of size 1, so a start between two windows gets the fill.
        return [*replaced(i[:-1], axis, start // stride), tap, start % stride]

    shape = [*replaced(windows.shape[:-1], axis, size), terms]
    return reduced(ir.view(ir.unsqueeze(windows, [-1]), shape, source, 0), "add", [-1])


@lowers(aten.unfold.default)
def _unfold(op: Op, x: Value, dim: int, size: int, step: int) -> Value:
    if x.rank == 0:
        return x
    return ir.view(x, op.shape, lambda i: replaced(i[:-1], dim, i[:-1][dim] * step + i[-1]))


@lowers(aten.unfold_backward.default)
def _unfold_backward(op: Op, gradient: Value, sizes: Any, dim: int, size: int, step: int) -> Value:
    if not op.shape:
        return reduced(at_least_1d(gradient), "add", [0])
    return _overlap_added(gradient, dim % len(op.shape), op.shape[dim], step)


def _counts(sizes: Shape, *window: Sequence[int]) -> Shape:
    """How many windows there are along each axis of an image."""
    return [
        (size + 2 * padding - dilation * (length - 1) - 1) // stride + 1
        for size, length, dilation, padding, stride in zip(sizes, *window, strict=True)
    ]


@lowers(aten.im2col.default)
def _im2col(op: Op, x: Value, *window: Sequence[int]) -> Value:
    kernel, dilation, padding, stride = (each_axis(numbers, 2) for numbers in window)

    def source(i: Shape) -> Shape:
        return i[:-4] + [i[k - 2] * stride[k] + i[k - 4] * dilation[k] - padding[k] for k in (0, 1)]

    counts = _counts(x.shape[-2:], kernel, dilation, padding, stride)
    return ir.reshape(ir.view(x, [*x.shape[:-2], *kernel, *counts], source, 0), op.shape)


@lowers(aten.col2im.default)
def _col2im(op: Op, columns: Value, sizes: Any, *window: Sequence[int]) -> Value:
    kernel, dilation, padding, stride = (each_axis(numbers, 2) for numbers in window)
    *planes, height, width = op.shape
    counts = _counts([height, width], kernel, dilation, padding, stride)
    op.graph.require_equal(math.prod(counts), columns.shape[-1], "the windows don't fit the image")
    x = ir.reshape(ir.widen(columns), [*planes, *kernel, *counts])
    x = _overlap_added(
        ir.move_axis(x, -4, -1), x.rank - 3, height, stride[0], dilation[0], padding[0]
    )
    return _overlap_added(
        ir.move_axis(x, -3, -1), x.rank - 2, width, stride[1], dilation[1], padding[1]
    )
