"""Views and copies. A value has no memory, so the two are the same here."""

import math
from collections.abc import Sequence
from typing import Any

from ingot.torch._ir import Shape, Size, Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import where
from ingot.torch._lowerings.table import Op, aten, lowers, prims, replaced
from ingot.torch._symbols import typical


@lowers(
    aten.alias,
    aten.clone,
    aten.detach,
    aten.expand,
    aten.lift_fresh,
    aten.lift_fresh_copy,
    aten._to_copy,
    prims.clone,
    prims.convert_element_type,
    prims.copy_strided,
    prims.view_of,
)
def _same_elements(op: Op, x: Value, *_: Any, **__: Any) -> Value:
    return x


@lowers(aten.copy.default)
def _copy(op: Op, destination: Value, source: Any, *_: Any) -> Value:
    return op.tensor(source, op.dtype)


@lowers(
    aten.view.default,
    aten._unsafe_view,
    aten._reshape_alias,
    aten.squeeze,
    aten.unsqueeze,
    prims.collapse,
    prims.collapse_view,
    prims.reshape,
    prims.split_dim,
    prims.squeeze,
)
def _reshape(op: Op, x: Value, *_: Any) -> Value:
    return ir.reshape(x, op.shape)


@lowers(aten.permute, prims.transpose)
def _permute(op: Op, x: Value, dims: Sequence[int]) -> Value:
    return ir.transpose(x, [dim % x.rank for dim in dims])


@lowers(aten.transpose.int, aten.t)
def _transpose(op: Op, x: Value, first: int = 0, second: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return ir.transpose(x, order)


@lowers(prims.broadcast_in_dim)
def _broadcast_in_dim(op: Op, x: Value, shape: Any, dims: Sequence[int]) -> Value:
    return ir.unsqueeze(x, [axis for axis in range(len(shape)) if axis not in dims])


def from_start(position: Size, size: Size) -> Size:
    """A negative position counts from the end."""
    return position + size * ir.min_size(ir.max_size(-position, 0), 1)


def slice_start(start: Size | None, size: Size) -> Size:
    return ir.min_size(ir.max_size(from_start(0 if start is None else start, size), 0), size)


def _checked_start(op: Op, start: Size | None, count: Size, step: Size, size: Size) -> Size:
    first = slice_start(start, size)
    op.graph.require_le(first + (count - 1) * step, size - 1, "a slice is out of range")
    return first


def _checked_position(op: Op, index: Size, size: Size) -> Size:
    position = from_start(index, size)
    op.graph.require_le(0, position, "an index is out of range")
    op.graph.require_le(position, size - 1, "an index is out of range")
    return position


def _spread(x: Value, shape: Shape, dim: int, first: Size, step: Size) -> Value:
    """Zeros, of which `x` is a slice. The remainder indexes an axis of size 1, to leave gaps."""

    def source(i: Shape) -> Shape:
        return [*replaced(i, dim, (i[dim] - first) // step), (i[dim] - first) % step]

    return ir.view(ir.unsqueeze(x, [-1]), shape, source, 0)


@lowers(aten.slice.Tensor)
def _slice(op: Op, x: Value, dim: int, start: Size | None, end: Any, step: Size) -> Value:
    first = _checked_start(op, start, op.shape[dim], step, x.shape[dim])
    return ir.view(x, op.shape, lambda i: replaced(i, dim, first + i[dim] * step))


@lowers(aten.slice_backward.default)
def _slice_backward(
    op: Op, gradient: Value, sizes: Any, dim: int, start: Size, end: Any, step: Size
) -> Value:
    return _spread(gradient, op.shape, dim, slice_start(start, op.shape[dim]), step)


@lowers(aten.slice_scatter.default)
def _slice_scatter(
    op: Op, x: Value, part: Value, dim: int, start: Size | None, end: Any, step: Size
) -> Value:
    part = part.cast(x.dtype)
    if part.shape == x.shape:
        return part
    first = _checked_start(op, start, part.shape[dim], step, x.shape[dim])
    whole, piece = (typical(each.shape[dim]) for each in op.examples[:2])
    # A scatter works in place, but along the last axis it writes one element at a time.
    if dim % x.rank == x.rank - 1 and 8 * piece > whole:
        is_inside = _spread(op.graph.full(part.shape, True, "bool"), x.shape, dim, first, step)
        return where(is_inside, _spread(part, x.shape, dim, first, step), x)
    return ir.scatter(x, part, lambda i: replaced(i, dim, first + i[dim] * step))


@lowers(aten.select.int)
def _select(op: Op, x: Value, dim: int, index: Size) -> Value:
    return ir.squeeze(ir.slice(x, dim, _checked_position(op, index, x.shape[dim]), 1), [dim])


@lowers(aten.select_backward.default)
def _select_backward(op: Op, gradient: Value, sizes: Any, dim: int, index: Size) -> Value:
    position = _checked_position(op, index, op.shape[dim])
    return _spread(ir.unsqueeze(gradient, [dim]), op.shape, dim, position, 1)


@lowers(aten.select_scatter.default)
def _select_scatter(op: Op, x: Value, part: Value, dim: int, index: Size) -> Value:
    position, axis = _checked_position(op, index, x.shape[dim]), dim % x.rank
    part = ir.broadcast_to(part.cast(x.dtype), x.shape[:axis] + x.shape[axis + 1 :])
    return ir.scatter(x, part, lambda i: [*i[:axis], position, *i[axis:]])


@lowers(
    aten.split.Tensor, aten.split_with_sizes, aten.unsafe_split.Tensor, aten.unsafe_split_with_sizes
)
def _split(op: Op, x: Value, sizes: Any, dim: int) -> list[Value]:
    parts, start = [], 0
    for position in range(len(op.result)):
        count = op.type(position).shape[dim]
        parts.append(ir.slice(x, dim, start, count))
        start += count
    op.graph.require_equal(start, x.shape[dim], "the parts don't add up")
    return parts


@lowers(aten.cat.default, prims.cat)
def _cat(op: Op, parts: Sequence[Value], dim: int) -> Value:
    # An empty vector may be joined to a tensor of any rank.
    return ir.concat([x.cast(op.dtype) for x in parts if x.shape != [0]], dim)


def at_least_1d(x: Value) -> Value:
    """A tensor of rank 0 may be given the axis 0 or -1."""
    return x if x.rank else ir.reshape(x, [1])


def flattened(x: Value) -> Value:
    return ir.reshape(x, [math.prod(x.shape)])


def with_trailing_axes(x: Value, count: int) -> Value:
    return ir.unsqueeze(x, list(range(x.rank, x.rank + count)))


@lowers(aten.view.dtype, prims.view_of_dtype)
def _reinterpret(op: Op, x: Value, dtype: Any) -> Value:
    if op.examples[0].itemsize != dtype.itemsize or op.dtype == "bool":
        raise Unsupported(f"it can't view {x.dtype} as {op.dtype}")
    return x.cast(op.dtype) if x.dtype == "bool" else x.bitcast(op.dtype)


@lowers(aten.flip.default, prims.rev)
def _flip(op: Op, x: Value, dims: Sequence[int]) -> Value:
    def source(i: Shape) -> Shape:
        return [n - 1 - i[k] if {k, k - x.rank} & {*dims} else i[k] for k, n in enumerate(x.shape)]

    return ir.view(x, x.shape, source)


@lowers(aten.roll.default)
def _roll(op: Op, x: Value, shifts: Sequence[Size], dims: Sequence[int]) -> Value:
    x = x if dims else flattened(x)
    for shift, dim in zip(shifts, dims or [0], strict=True):
        size = x.shape[dim]
        cut = -shift % size
        x = ir.concat([ir.slice(x, dim, cut, size - cut), ir.slice(x, dim, 0, cut)], dim)
    return ir.reshape(x, op.shape)


@lowers(aten.repeat.default)
def _repeat(op: Op, x: Value, repeats: Sequence[Size]) -> Value:
    first = len(repeats) - x.rank
    return ir.view(x, op.shape, lambda i: [i[first + k] % n for k, n in enumerate(x.shape)])
