"""Writing at positions that come from data. Of several writes to one place, the last one stays."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ingot.torch._ir import Size, Value, ir
from ingot.torch._lowerings.axes.reductions import combiner
from ingot.torch._lowerings.elementwise import equal, maximum, minimum, multiply, where
from ingot.torch._lowerings.moves.indexing import Locate, advanced_index, is_mask, wrapped
from ingot.torch._lowerings.moves.movement import at_least_1d, flattened, with_trailing_axes
from ingot.torch._lowerings.table import Op, along, aten, is_float, lowers, replaced

# PyTorch's names of reductions, and the scalar operation of each.
REDUCTIONS = {
    **dict.fromkeys(("add", "sum", "mean"), "add"),
    **dict.fromkeys(("multiply", "prod"), "mul"),
    **dict.fromkeys(("amax", "max"), "max"),
    **dict.fromkeys(("amin", "min"), "min"),
}


def identity_of(name: str, dtype: str) -> Any:
    if name in ("add", "mul"):
        return int(name == "mul")
    if dtype == "bool":
        return name == "min"
    if is_float(dtype):
        return math.inf if name == "min" else -math.inf
    return getattr(torch.iinfo(getattr(torch, dtype)), "max" if name == "min" else "min")


def _scattered(
    x: Value, updates: Value, locate: Locate, reduce: str | None, include_self: bool = True
) -> Value:
    if reduce is None:
        return ir.scatter(x, updates, locate)
    name, full = REDUCTIONS[reduce], x.graph.full
    if not include_self:
        x = ir.scatter(x, full(updates.shape, identity_of(name, x.dtype), x.dtype), locate)
    total = ir.scatter(x, updates, locate, combiner(name, x.dtype))
    if reduce != "mean":
        return total
    ones, total = full(updates.shape, 1, "int64"), ir.widen(total)
    counts = ir.scatter(full(x.shape, int(include_self), "int64"), ones, locate, "add")
    divisor = maximum(counts, 1).cast(total.dtype)
    # The mean of integers is rounded down.
    return total / divisor - (0 if is_float(x.dtype) else (total % divisor < 0).cast(x.dtype))


def counts_of(positions: Value, size: Size) -> Value:
    """How often each position below `size` is in a vector."""
    full = positions.graph.full
    ones = full(positions.shape, 1, "int64")
    return ir.scatter(full([size], 0, "int64"), ones, lambda i: [positions], "add")


@lowers(
    aten.scatter.src,
    aten.scatter.value,
    aten.scatter.reduce,
    aten.scatter.value_reduce,
    aten.scatter_reduce.two,
)
def _scatter(
    op: Op,
    x: Value,
    dim: int,
    index: Value,
    source: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    if 0 in index.shape:
        return x
    index, source = at_least_1d(index), op.tensor(source, x.dtype)
    if reduce is not None:
        x, source = ir.widen(x), ir.widen(source)
    # The source may be larger than the index.
    updates = ir.view(source, index.shape, lambda i: i[: source.rank])
    y = _scattered(at_least_1d(x), updates, lambda i: replaced(i, dim, index), reduce, include_self)
    return ir.reshape(y, op.shape)


@lowers(aten.scatter_add.default)
def _scatter_add(op: Op, x: Value, dim: int, index: Value, source: Value) -> Value:
    return _scatter(op, x, dim, index, source, "add")


@lowers(aten.index_copy.default, aten.index_reduce.default)
def _scatter_slices(
    op: Op,
    x: Value,
    dim: int,
    index: Value,
    source: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    x, index = at_least_1d(x), at_least_1d(index)
    updates = ir.broadcast_to(op.tensor(source, x.dtype), replaced(x.shape, dim, index.shape[0]))
    positions = along(index, dim % x.rank, x.rank)
    y = _scattered(x, updates, lambda i: replaced(i, dim, positions), reduce, include_self)
    return ir.reshape(y, op.shape)


@lowers(aten.index_add.default)
def _index_add(op: Op, x: Value, dim: int, index: Value, source: Value, *, alpha: Any) -> Value:
    if alpha != 1:
        source = multiply(source, op.tensor(alpha, source.dtype))
    elif x.rank > 1 and dim % x.rank in (0, x.rank - 1) and index.dtype == "int64":
        # PyTorch then calls `scatter_add`, which rounds once. Otherwise it rounds every sum.
        x = ir.widen(x)
    return _scatter_slices(op, x, dim, index, source, "add")


@lowers(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def _index_fill(op: Op, x: Value, dim: int, index: Value, value: Any) -> Value:
    return _scatter_slices(op, x, dim, wrapped(index, at_least_1d(x).shape[dim]), value)


@lowers(aten.put.default)
def _put(op: Op, x: Value, index: Value, source: Value, accumulate: bool) -> Value:
    y = _index_put(op, flattened(x), [flattened(index)], flattened(source), accumulate)
    return ir.reshape(y, op.shape)


@lowers(aten.index_put.default, aten._unsafe_index_put.default)
def _index_put(
    op: Op, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool
) -> Value:
    values = values.cast(x.dtype)
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and is_mask(given[0][1]):
        return _put_under_mask(x, *given[0], values, accumulate)
    shape, locate = advanced_index(x, indices)
    updates = ir.broadcast_to(_with_rank(values, len(shape)), shape)
    return _scattered(x, updates, locate, "add" if accumulate else None)


def _with_rank(x: Value, rank: int) -> Value:
    """Adds or drops leading axes of size 1."""
    return ir.reshape(x, ([1] * rank + x.shape)[x.rank :])


def _put_under_mask(x: Value, axis: int, mask: Value, values: Value, accumulate: bool) -> Value:
    mask, trailing = mask.cast("bool"), x.rank - axis - mask.rank
    values = _with_rank(values, axis + 1 + trailing)
    count = values.shape[axis]
    if count == 1:
        values = ir.reshape(
            values, values.shape[:axis] + [1] * mask.rank + values.shape[axis + 1 :]
        )
    else:
        selected = ir.sum(flattened(mask).cast("int64"), [0])
        ir.require_true(equal(selected, x.graph.dim_value(count)), "the values don't fit the mask")
        values = _dealt(values, axis, mask)
    if accumulate:
        values = ir.apply(combiner("add", x.dtype), [x, values])
    return where(with_trailing_axes(mask, trailing), values, x)


def _ranks(mask: Value) -> Value:
    """For a true element, how many true ones come before it in row-major order."""
    return ir.reshape(ir.cumulative(flattened(mask).cast("int64"), "add", 0) - 1, mask.shape)


def _dealt(values: Value, axis: int, mask: Value) -> Value:
    """Gives each true element of the mask the next slice of `values`."""
    # The elements before the first true one take a spare slice, as there may be no values at all.
    spare = [int(i == axis) for i in range(values.rank)]
    return ir.take(ir.pad(values, spare, [0] * values.rank, 0), _ranks(mask) + 1, axis)


def _compacted(values: Value, mask: Value, count: Size, fill: int) -> Value:
    """The first `count` elements that the mask selects. The others go to a spare place."""
    spare = mask.graph.dim_value(count)
    places = where(mask, minimum(_ranks(mask), spare), spare)
    room = mask.graph.full([count + 1], fill, values.dtype)
    return ir.slice(ir.scatter(room, values, lambda i: [places]), 0, 0, count)


@lowers(aten.masked_scatter.default)
def _masked_scatter(op: Op, x: Value, mask: Value, source: Value) -> Value:
    mask = ir.broadcast_to(mask, op.shape)
    return where(mask, _dealt(flattened(source), 0, mask), x)


@lowers(aten.masked_scatter_backward.default)
def _masked_scatter_backward(op: Op, gradient: Value, mask: Value, sizes: Any) -> Value:
    gradient, mask = ir.broadcast_together([gradient, mask])
    return ir.reshape(_compacted(gradient, mask, math.prod(op.shape), 0), op.shape)


@lowers(aten.nonzero_static.default)
def _nonzero_static(op: Op, x: Value, *, size: Any, fill_value: int) -> Value:
    if 0 in x.shape:
        return op.tensor(fill_value, "int64")
    mask = flattened(x).cast("bool")
    found = ir.unsqueeze(_compacted(op.graph.iota(mask.shape, 0), mask, op.shape[0], -1), [1])
    coordinates = [
        found / op.tensor(math.prod(x.shape[axis + 1 :]), "int64") % op.tensor(length, "int64")
        for axis, length in enumerate(x.shape)
    ]
    return where(found < 0, fill_value, ir.concat(coordinates, 1))


@lowers(aten.max_unpool2d.default, aten.max_unpool3d.default)
def _max_unpool(op: Op, x: Value, indices: Value, sizes: Sequence[Any], *_: Any) -> Value:
    """PyTorch's decomposition would let an index that is out of range reach into the next plane."""
    first = x.rank - len(sizes)
    planes = op.graph.full([*op.shape[:first], math.prod(op.shape[first:])], 0, x.dtype)
    return ir.reshape(ir.scatter(planes, x, lambda i: [*i[:first], indices]), op.shape)
