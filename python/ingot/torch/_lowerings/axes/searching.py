"""Finding where elements belong among sorted ones, or among bins."""

import math
from collections.abc import Callable
from typing import Any

import torch

from ingot.torch._ir import Expr, Unsupported, Value, ir
from ingot.torch._lowerings.axes.reductions import comparable, require_all
from ingot.torch._lowerings.elementwise import equal, minimum, where
from ingot.torch._lowerings.moves.indexing import take_along
from ingot.torch._lowerings.moves.movement import flattened
from ingot.torch._lowerings.moves.scatters import counts_of
from ingot.torch._lowerings.table import Op, aten, lowers, name_of

# A dimension is below 2 ** 31.
_MOST_HALVINGS = 31
# Up to this many candidates, comparing with all of them takes no longer than a binary search.
_MOST_TO_COMPARE = 32


def _element(rows: Value, positions: Value) -> Value:
    """One row serves all positions. A position past the end reads the last element."""
    positions = minimum(positions, rows.graph.dim_value(rows.shape[-1] - 1))
    return ir.take(rows, positions, 0) if rows.rank == 1 else take_along(rows, -1, positions)


def bisected(rows: Value, x: Value, is_before: Callable[[Expr, Expr], Expr]) -> Value:
    """For each element of `x`, how many of its row are before it, by binary search."""
    size = rows.shape[-1]
    low = x.graph.full(x.shape, 0, "int64")
    high = ir.broadcast_to(x.graph.dim_value(size), x.shape)
    for _ in range(size.bit_length() if isinstance(size, int) else _MOST_HALVINGS):
        middle = ir.map([low, high], lambda a, b: (a + b) >> 1)
        goes_up = ir.map([_element(rows, middle), x], is_before)
        low = ir.map(
            [goes_up, low, middle, high], lambda up, a, m, b: where(up, minimum(m + 1, b), a)
        )
        high = where(goes_up, high, middle)
    return low


def _promoted(op: Op, *operands: Any) -> list[Value]:
    """The first two operands, in the type that they are compared in."""
    dtype = name_of(torch.result_type(*op.examples[:2]))
    return [comparable(op.tensor(x, dtype)) for x in operands]


@lowers(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def _searchsorted(
    op: Op,
    rows: Value,
    x: Any,
    *,
    out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    rows, x = _promoted(op, rows, x)
    rows = rows if sorter is None else take_along(rows, -1, sorter)
    # The negations put NaN last.
    if right or side == "right":
        return bisected(rows, x, lambda element, sought: ~(element > sought))
    return bisected(rows, x, lambda element, sought: ~(element >= sought))


@lowers(aten.bucketize.Tensor, aten.bucketize.Scalar)
def _bucketize(op: Op, x: Any, boundaries: Value, **options: Any) -> Value:
    return _searchsorted(op, boundaries, x, **options)


@lowers(aten.isin)
def _isin(op: Op, x: Any, candidates: Any, *, assume_unique: bool, invert: bool) -> Value:
    x, candidates = _promoted(op, x, candidates)
    candidates = flattened(candidates)
    (count,) = candidates.shape
    if ir.provably_le(count, _MOST_TO_COMPARE):
        found = ir.reduce(equal(ir.unsqueeze(x, [-1]), candidates), "or", [-1])
    else:
        row = ir.take(candidates, ir.argsort(candidates, 0, count, False), 0)
        found = equal(_element(row, bisected(row, x, lambda a, b: a < b)), x)
    return ~found if invert else found


@lowers(aten.repeat_interleave.Tensor)
def _repeat_interleave(op: Op, repeats: Value, *, output_size: Any) -> Value:
    (size,), repeats = op.shape, repeats.cast("int64")
    fits = equal(ir.sum(repeats, [0]), op.graph.dim_value(size))
    require_all(fits & (repeats >= 0), "the repeats don't add up to the size")
    ends = counts_of(ir.cumulative(repeats, "add", 0), size + 1)
    return ir.cumulative(ir.slice(ends, 0, 0, size), "add", 0)


@lowers(aten.histc.default)
def _histc(op: Op, x: Value, bins: int, least: Any, most: Any) -> Value:
    is_fixed = all(isinstance(number, int | float) for number in (bins, least, most))
    if x.dtype not in ("float32", "float64") or not is_fixed:
        raise Unsupported("it takes wide floats, and fixed bins")
    x = flattened(x)
    low, high = op.tensor(least, x.dtype), op.tensor(most, x.dtype)
    if least == most and x.shape != [0]:
        low, high = ir.reduce(x, "min", [0]), ir.reduce(x, "max", [0])
    margin = equal(low, high).cast(x.dtype)
    low, high = low - margin, high + margin
    require_all((low < high) & (high - low < math.inf), "the histogram's range is not finite")
    places = minimum(((x - low) * bins / (high - low)).cast("int64"), bins - 1)
    return ir.slice(counts_of(where((x >= low) & (x <= high), places, bins), bins + 1), 0, 0, bins)
