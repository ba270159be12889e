"""Sorting, and picking elements by their rank. The sort is stable, and NaN is the largest."""

from typing import Any

from ingot.torch._ir import Size, Value, ir
from ingot.torch._lowerings.axes.reductions import comparable, elements_and_positions
from ingot.torch._lowerings.elementwise import equal, is_nan, where
from ingot.torch._lowerings.moves.indexing import take_along
from ingot.torch._lowerings.moves.movement import at_least_1d, flattened
from ingot.torch._lowerings.table import Op, aten, lowers, replaced
from ingot.torch._symbols import typical

# PyTorch selects in linear time, which is much faster than a sort on rows that are longer.
_LONGEST_ROW_TO_SELECT_FROM = 256
# C++'s `std::sort` is an insertion sort up to this length, and so stable.
_LONGEST_STABLE_ROW = 16

_TIES = "only PyTorch knows which of equal elements it would pick"


def _order(x: Value, dim: int, count: Size | None = None, descending: bool = False) -> Value:
    x = comparable(at_least_1d(x))
    return ir.argsort(x, dim, x.shape[dim] if count is None else count, descending)


def _mind_ties(op: Op, x: Value) -> None:
    """PyTorch leaves their order open. They are rare in wide floats, but not in other types."""
    if x.dtype not in ("float32", "float64") and op.is_read(1):
        op.prefer_eager(_TIES)


def _mind_unstable_sort(op: Op, x: Value, dim: int) -> None:
    if not ir.provably_le(at_least_1d(x).shape[dim], _LONGEST_STABLE_ROW):
        op.prefer_eager(_TIES)


def _mind_length(op: Op, dim: int | None) -> None:
    x = op.examples[0]
    if (
        typical(x.shape[dim] if x.ndim and dim is not None else x.numel())
        > _LONGEST_ROW_TO_SELECT_FROM
    ):
        op.prefer_eager("PyTorch selects from long rows faster")


@lowers(aten.sort.default, aten.sort.stable)
def _sort(op: Op, x: Value, dim: int, descending: bool, stable: Any = None) -> list[Value]:
    if not stable and op.is_read(1):
        _mind_unstable_sort(op, x, dim)
    return elements_and_positions(op, x, dim, _order(x, dim, descending=descending))


@lowers(aten.topk.default)
def _topk(op: Op, x: Value, k: Size, dim: int, largest: bool, is_sorted: bool) -> list[Value]:
    _mind_ties(op, x)
    if not is_sorted:
        op.prefer_eager("only PyTorch knows in which order it would leave the elements")
    return elements_and_positions(op, x, dim, _order(x, dim, k, largest))


@lowers(aten.kthvalue.default)
def _kthvalue(op: Op, x: Value, k: Size, dim: int, keepdim: bool) -> list[Value]:
    _mind_ties(op, x)
    _mind_length(op, dim)
    op.graph.require_le(1, k, "k is out of range")
    return elements_and_positions(op, x, dim, ir.slice(_order(x, dim, k), dim, k - 1, 1))


def _median(operator: Any, *, skips_nan: bool) -> None:
    def position(op: Op, x: Value, dim: int) -> Value:
        size = op.graph.dim_value(x.shape[dim])
        numbers = size - ir.sum(is_nan(comparable(x)).cast("int64"), [dim], True)
        if skips_nan:
            rank = (where(numbers > 0, numbers, size) - 1) / 2
        else:
            # The first NaN follows the numbers.
            rank = where(numbers < size, numbers, (size - 1) / 2)
        return take_along(_order(x, dim), dim, rank)

    @lowers(operator.dim)
    def along_axis(op: Op, x: Value, dim: int, keepdim: bool) -> list[Value]:
        _mind_length(op, dim)
        return elements_and_positions(op, x, dim, position(op, at_least_1d(x), dim))

    @lowers(operator.default)
    def of_all(op: Op, x: Value) -> Value:
        _mind_length(op, None)
        if 0 in x.shape:
            op.prefer_eager("it has no elements")
        return elements_and_positions(op, flattened(x), 0, position(op, flattened(x), 0))[0]


_median(aten.median, skips_nan=False)
_median(aten.nanmedian, skips_nan=True)


@lowers(aten.mode.default)
def _mode(op: Op, x: Value, dim: int, keepdim: bool) -> list[Value]:
    """The least of the most frequent elements, where it occurs last."""
    x = at_least_1d(x)
    _mind_unstable_sort(op, x, dim)
    order, i = _order(x, dim), op.graph.iota(x.shape, dim)
    ordered = take_along(comparable(x), dim, order)
    previous = ir.view(ordered, x.shape, lambda j: replaced(j, dim, j[dim] - 1), 0)
    run_starts = ir.cumulative(where(equal(ordered, previous), 0, i), "max", dim)
    longest = ir.arg_extreme(i - run_starts, "max", dim, keep_dims=True)
    return elements_and_positions(op, x, dim, take_along(order, dim, longest))
