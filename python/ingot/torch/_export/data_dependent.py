"""Operators whose results' sizes depend on the data, and the checks that a program makes on those.

PyTorch has a new symbol for each such size. The importer learns it from what a lowering returns.
"""

import math
from typing import Any

from ingot.torch._export.table import lowers_for_export
from ingot.torch._ir import Size, Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import equal, not_equal
from ingot.torch._lowerings.moves.movement import slice_start
from ingot.torch._lowerings.table import LOWERINGS, Op, aten


def _flat(x: Value) -> Value:
    return ir.reshape(x, [math.prod(x.shape)])


def _sums_at(op: Op, positions: Value, terms: Value, count: Size) -> Value:
    zeros = op.graph.full([count], 0, terms.dtype)
    return ir.scatter(zeros, ir.broadcast_to(terms, positions.shape), lambda i: [positions], "add")


def _require_not_negative(x: Value, what: str) -> None:
    ir.require_true(ir.reduce(x >= 0, "and", [0]), f"{what} must not be negative")


@lowers_for_export(aten._local_scalar_dense.default)
def _item(op: Op, x: Value) -> Value:
    return ir.reshape(x, [])


@lowers_for_export(aten.nonzero.default)
def _nonzero(op: Op, x: Value) -> Value:
    rest = ir.unsqueeze(ir.true_positions(x.cast("bool")), [1])
    columns = [ir.slice(rest, 1, 0, 0)]
    for size in x.shape[:0:-1]:
        divisor = op.tensor(ir.max_size(size, 1), "int64")
        columns.insert(0, rest % divisor)
        rest = rest / divisor
    return ir.concat([rest, *columns] if x.rank else columns, 1)


@lowers_for_export(aten.masked_select.default)
def _masked_select(op: Op, x: Value, mask: Value) -> Value:
    x, mask = ir.broadcast_together([x, mask])
    return ir.take(_flat(x), ir.true_positions(mask), 0)


@lowers_for_export(aten.repeat_interleave.Tensor)
def _repeated_positions(op: Op, repeats: Value, output_size: Size | None) -> Value:
    """Each is the count of the runs that have ended."""
    repeats = repeats.cast("int64")
    _require_not_negative(repeats, "repeats")
    total = ir.bind_dim(ir.sum(repeats, [0]), "the sum of the repeats")
    ends = _sums_at(op, ir.cumulative(repeats, "add", 0), op.tensor(1, "int64"), total + 1)
    return ir.cumulative(ir.slice(ends, 0, 0, total), "add", 0)


@lowers_for_export(aten.bincount.default)
def _bincount(op: Op, x: Value, weights: Value | None, minlength: Size) -> Value:
    x = x.cast("int64")
    _require_not_negative(x, "the numbers to count")
    largest = ir.reduce(ir.pad(x, [0], [1], -1), "max", [0])
    count = ir.max_size(ir.bind_dim(largest + 1, "the count of bins"), minlength)
    return _sums_at(op, x, op.tensor(1 if weights is None else weights, op.dtype), count)


def _runs(op: Op, x: Value) -> tuple[Value, Value, Value]:
    """Of equal neighbours in a vector: their values, each element's run, and their lengths."""
    previous = ir.pad(x, [1], [-1], 0)
    is_first = not_equal(x, previous) | equal(op.graph.iota(x.shape, 0), 0)
    values = ir.take(x, ir.true_positions(is_first), 0)
    run = ir.cumulative(is_first.cast("int64"), "add", 0) - 1
    return values, run, _sums_at(op, run, op.tensor(1, "int64"), values.shape[0])


@lowers_for_export(aten.unique_consecutive.default)
def _unique_consecutive(op: Op, x: Value, inverse: bool, counts: bool, dim: Any) -> list[Value]:
    if dim is not None and x.rank > 1:
        raise Unsupported("it compares slices")
    values, run, lengths = _runs(op, _flat(x))
    return [values, ir.reshape(run, x.shape), lengths]


@lowers_for_export(aten._unique2.default)
def _unique(op: Op, x: Value, *_: bool) -> list[Value]:
    flat = _flat(x)
    order = ir.argsort(flat, 0, flat.shape[0], False)
    values, run, lengths = _runs(op, ir.take(flat, order, 0))
    return [values, ir.reshape(ir.scatter(run, run, lambda i: [order]), x.shape), lengths]


@lowers_for_export(aten.slice.Tensor)
def _slice(op: Op, x: Value, dim: int, start: Size | None, end: Size | None, step: Size) -> Value:
    """Where PyTorch can't tell whether a bound is inside, the length is a new symbol."""
    try:
        op.type()
    except Unsupported:
        size = x.shape[dim]
        is_open = end is None or (isinstance(end, int) and end >= 2**31)
        first, limit = slice_start(start, size), size if is_open else slice_start(end, size)
        return ir.slice(x, dim, first, (ir.max_size(limit - first, 0) + step - 1) // step, step)
    return LOWERINGS[aten.slice.Tensor](op, x, dim, start, end, step)


@lowers_for_export(aten._assert_scalar.default, aten._assert_async.default, aten._assert_async.msg)
def _assert(op: Op, condition: Any, message: str = "an assertion has failed") -> None:
    ir.require_true(op.tensor(condition, "bool"), message)


@lowers_for_export(aten.sym_constrain_range.default, aten.sym_constrain_range_for_size.default)
def _constrain(op: Op, number: Any, *, min: int | None, max: int | None) -> None:
    x = op.tensor(number, "int64")
    if min is not None:
        ir.require_true(x >= min, f"a number must be at least {min}")
    if max is not None:
        ir.require_true(x <= max, f"a number must be at most {max}")
