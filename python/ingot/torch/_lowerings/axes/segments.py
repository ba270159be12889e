"""Reductions of consecutive runs of rows, whose lengths come from data."""

import math
from typing import Any

from ingot.torch._ir import Size, Unsupported, Value, ir
from ingot.torch._lowerings.axes.reductions import require_all
from ingot.torch._lowerings.elementwise import equal, is_nan, maximum, minimum, not_equal, where
from ingot.torch._lowerings.moves.indexing import take_along
from ingot.torch._lowerings.moves.movement import with_trailing_axes
from ingot.torch._lowerings.moves.scatters import REDUCTIONS, identity_of
from ingot.torch._lowerings.table import Op, aten, lowers, replaced, widened

_SUM, _MEAN, _MAX = range(3)


class _Segments:
    """`offsets` has each segment's start along its last axis, and then the last one's end. Any axes
    before that are also the first ones of the data. Rows in no segment go to a spare one."""

    def __init__(self, offsets: Value, rows: Size, *, must_cover: bool) -> None:
        self._graph, self._axis = offsets.graph, offsets.rank - 1
        self.count, size = offsets.shape[-1] - 1, offsets.graph.dim_value(rows)
        self.lengths = ir.slice(offsets, -1, 1, self.count) - ir.slice(offsets, -1, 0, self.count)
        first, last = (ir.slice(offsets, -1, k, 1) for k in (0, self.count))
        fits = equal(first, 0) & equal(last, size) if must_cover else (first >= 0) & (last <= size)
        require_all(fits & (self.lengths >= 0), "the segments don't fit the data")
        marks = ir.scatter(
            self._graph.full([*offsets.shape[:-1], rows + 1], 0, "int64"),
            self._graph.full(offsets.shape, 1, "int64"),
            lambda i: [*i[:-1], offsets],
            "add",
        )
        begun = ir.cumulative(ir.slice(marks, -1, 0, rows), "add", -1)
        # The segment of each row.
        self.ids = where(begun > 0, begun - 1, self._graph.dim_value(self.count))
        self._spare = int(not must_cover)

    def reduced(self, x: Value, name: str, initial: Value | None = None) -> Value:
        if initial is None:
            initial = self._graph.full([], identity_of(name, x.dtype), x.dtype)
        shape, ids = (
            replaced(x.shape, self._axis, self.count + self._spare),
            self.aligned(self.ids, x),
        )
        start = ir.broadcast_to(initial, shape)
        y = ir.scatter(start, x, lambda i: replaced(i, self._axis, ids), name)
        return ir.slice(y, self._axis, 0, self.count)

    def spread(self, y: Value) -> Value:
        """Gives each row its segment's part of `y`."""
        y = ir.pad(y, [0] * y.rank, replaced([0] * y.rank, self._axis, self._spare), 0)
        shape = replaced(y.shape, self._axis, self.ids.shape[-1])
        return take_along(y, self._axis, ir.broadcast_to(self.aligned(self.ids, y), shape))

    @staticmethod
    def aligned(numbers: Value, x: Value) -> Value:
        return with_trailing_axes(numbers, x.rank - numbers.rank)


def _bags(indices: Value, offsets: Value, count: Size) -> _Segments:
    """The offsets may lack the last bag's end."""
    (rows,), offsets = indices.shape, offsets.cast("int64")
    if offsets.shape == [count]:
        offsets = ir.concat([offsets, ir.reshape(offsets.graph.dim_value(rows), [1])], 0)
    return _Segments(offsets, rows, must_cover=True)


def _column(x: Value) -> Value:
    return ir.unsqueeze(x, [1])


def _counts_in_bag(indices: Value, padding: int) -> Value:
    everywhere = indices.graph.full(indices.shape, True, "bool")
    return everywhere if padding < 0 else not_equal(indices, padding)


def _largest_in_bags(bags: _Segments, rows: Value, counts: Value) -> tuple[Value, Value]:
    """With their positions. A row must exceed those before it, so a NaN wins only in the first."""
    i, last = rows.graph.iota(counts.shape, 0), rows.graph.dim_value(counts.shape[0] - 1)
    is_first = equal(i, bags.spread(bags.reduced(where(counts, i, last), "min")))
    competes = _column(counts) & (_column(is_first) | ~is_nan(rows))
    largest = bags.reduced(where(competes, rows, -math.inf), "max")
    wins = competes & (equal(rows, bags.spread(largest)) | is_nan(rows))
    return largest, minimum(bags.reduced(where(wins, _column(i), last), "min"), last)


@lowers(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def _embedding_bag(
    op: Op,
    table: Value,
    indices: Value,
    offsets: Value,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Value | None,
    include_last_offset: bool,
    padding: int,
) -> list[Value]:
    if indices.rank != 1 or indices.shape == [0]:
        raise Unsupported("it takes a vector of at least one index")
    bags, counts = _bags(indices, offsets, op.shape[0]), _counts_in_bag(indices, padding)
    sizes = bags.lengths if padding < 0 else bags.reduced(counts.cast("int64"), "add")
    rows = ir.widen(ir.take(table, indices, 0))
    if mode == _MAX:
        largest, positions = _largest_in_bags(bags, rows, counts)
        y, chosen = (
            where(_column(sizes > 0), x, 0) for x in (largest, ir.take(indices, positions, 0))
        )
    else:
        rows = rows if weights is None else rows * _column(ir.widen(weights))
        y = bags.reduced(where(_column(counts), rows, 0), "add")
        y = y / _column(maximum(sizes, 1).cast(y.dtype)) if mode == _MEAN else y
        # These are what eager PyTorch leaves in results that the gradient doesn't need.
        chosen = sizes = sizes if mode == _MEAN else sizes * 0
    return [y, bags.ids, ir.view(sizes, op.type(2).shape, lambda i: i, 0), chosen]


@lowers(aten._embedding_bag_backward.default)
def _embedding_bag_backward(
    op: Op,
    gradient: Value,
    indices: Value,
    offsets: Value,
    ids: Value,
    sizes: Value,
    chosen: Value,
    table_rows: Size,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Value | None,
    padding: int,
) -> Value:
    if scale_grad_by_freq:
        raise Unsupported("it doesn't scale gradients by the indices' frequencies")
    gradient = ir.widen(gradient)
    zeros = op.graph.full(op.shape, 0, gradient.dtype)
    sizes = _column(ir.slice(sizes, 0, 0, gradient.shape[0]))
    if mode == _MAX:
        return ir.scatter(zeros, where(sizes > 0, gradient, 0), lambda i: [chosen, i[1]], "add")
    if mode == _MEAN:
        gradient = gradient / maximum(sizes, 1).cast(gradient.dtype)
    rows = _bags(indices, offsets, gradient.shape[0]).spread(gradient)
    rows = rows if weights is None else rows * _column(ir.widen(weights))
    rows = where(_column(_counts_in_bag(indices, padding)), rows, 0)
    return ir.scatter(zeros, rows, lambda i: [_column(indices), i[1]], "add")


@lowers(aten._embedding_bag_per_sample_weights_backward.default)
def _bag_weights_backward(
    op: Op,
    gradient: Value,
    table: Value,
    indices: Value,
    offsets: Value,
    ids: Value,
    mode: int,
    padding: int,
) -> Value:
    rows = ir.widen(_bags(indices, offsets, gradient.shape[0]).spread(gradient))
    products = ir.sum(rows * ir.widen(ir.take(table, indices, 0)), [1])
    return where(_counts_in_bag(indices, padding), products, 0)


def _segments_of(
    x: Value, lengths: Value | None, offsets: Value | None, must_cover: bool = False
) -> _Segments:
    if offsets is None:
        assert lengths is not None
        none = [0] * lengths.rank
        ends = ir.cumulative(lengths.cast("int64"), "add", -1)
        offsets = ir.pad(ends, replaced(none, -1, 1), none, 0)
    return _Segments(offsets.cast("int64"), x.shape[offsets.rank - 1], must_cover=must_cover)


@lowers(aten.segment_reduce.default)
def _segment_reduce(
    op: Op,
    x: Value,
    reduce: str,
    *,
    lengths: Any,
    offsets: Any,
    unsafe: bool,
    initial: Any,
    **_: Any,
) -> Value:
    segments = _segments_of(x, lengths, offsets, must_cover=offsets is None and not unsafe)
    initial = None if initial is None else op.tensor(initial, widened(x.dtype))
    y = segments.reduced(ir.widen(x), REDUCTIONS[reduce], initial)
    if reduce != "mean":
        return y
    counts = segments.lengths if initial is None else maximum(segments.lengths, 1)
    return y / segments.aligned(counts, y).cast(y.dtype)


@lowers(aten._segment_reduce_backward.default)
def _segment_reduce_backward(
    op: Op,
    gradient: Value,
    y: Value,
    x: Value,
    reduce: str,
    *,
    lengths: Any,
    offsets: Any,
    axis: int,
    initial: Any,
) -> Value:
    segments, x = _segments_of(x, lengths, offsets), ir.widen(x)
    gradient, y = (segments.spread(ir.widen(each)) for each in (gradient, y))

    def count(condition: Value) -> Value:
        return segments.spread(segments.reduced(condition.cast("int64"), "add"))

    if reduce == "sum":
        return gradient
    if reduce == "mean":
        sizes = maximum(segments.spread(segments.lengths), 1)
        return gradient / segments.aligned(sizes, x).cast(x.dtype)
    if reduce != "prod":
        # Eager PyTorch shares a gradient among equal extremes only if it is positive.
        wins = equal(x, y) | is_nan(x)
        return where(wins, where(gradient > 0, gradient / count(wins).cast(x.dtype), gradient), 0)
    # Nothing can be divided by a zero or a NaN, so those take the product of the other elements.
    is_zero, is_odd = equal(x, 0), equal(x, 0) | is_nan(x)
    initial = None if initial is None else op.tensor(initial, x.dtype)
    others = segments.spread(segments.reduced(where(is_odd, 1, x), "mul", initial))
    others = where(count(is_zero) > is_zero.cast("int64"), others * 0, others)
    others = where(count(is_nan(x)) > is_nan(x).cast("int64"), math.nan, others)
    return gradient * where(is_odd, others, y / x)
