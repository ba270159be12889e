"""Views and copies. A value has no memory, so the two are the same here."""

from collections.abc import Sequence
from typing import Any

from ingot.torch._ir import Size, Value, ir
from ingot.torch._lowerings.table import Op, aten, lowers, prims, replaced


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


@lowers(aten.slice.Tensor)
def _slice(op: Op, x: Value, dim: int, start: Size | None, end: Any, step: Size) -> Value:
    first = slice_start(start, x.shape[dim])
    last = first + (op.shape[dim] - 1) * step
    op.graph.require_le(last, x.shape[dim] - 1, "a slice is out of range")
    return ir.view(x, op.shape, lambda i: replaced(i, dim, first + i[dim] * step))


@lowers(aten.select.int)
def _select(op: Op, x: Value, dim: int, index: Size) -> Value:
    position = from_start(index, x.shape[dim])
    op.graph.require_le(0, position, "an index is out of range")
    op.graph.require_le(position, x.shape[dim] - 1, "an index is out of range")
    return ir.squeeze(ir.slice(x, dim, position, 1), [dim])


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
