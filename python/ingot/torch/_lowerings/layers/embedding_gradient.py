"""The gradient of an embedding's table."""

import math

from ingot.torch._ir import Size, Value, ir
from ingot.torch._lowerings.elementwise import equal, where
from ingot.torch._lowerings.table import Op, aten, lowers


def _into_rows(op: Op, count: Size, rows: Value, places: Value, combine: str | None) -> Value:
    """Zeros, with each of `rows` in its place."""
    zeros = op.graph.full([count, *rows.shape[1:]], 0, rows.dtype)
    places = ir.unsqueeze(places, list(range(1, rows.rank)))
    return ir.scatter(zeros, rows, lambda i: [places, *i[1:]], combine)


@lowers(aten.embedding_dense_backward.default)
def _embedding_backward(
    op: Op, gradient: Value, indices: Value, size: Size, padding: Size, scales_by_frequency: bool
) -> Value:
    count = math.prod(indices.shape)
    indices = ir.reshape(indices, [count]).cast("int64")
    rows = ir.widen(ir.reshape(gradient, [count, op.shape[1]]))
    if scales_by_frequency:
        uses = _into_rows(op, size, op.graph.full([count], 1, "int64"), indices, "add")
        rows = rows / ir.unsqueeze(ir.take(uses, indices, 0), [1]).cast(rows.dtype)
    if padding != -1:
        rows = where(ir.unsqueeze(equal(indices, op.tensor(padding, "int64")), [1]), 0, rows)
    if ir.estimate(size) <= ir.estimate(count):
        return _into_rows(op, size, rows, indices, "add")
    # The sums are made in a wider type, so they get no whole table. Each is kept at the position
    # where its index comes last.
    last = ir.take(_into_rows(op, size, op.graph.iota([count], 0), indices, None), indices, 0)
    sums = ir.take(_into_rows(op, count, rows, last, "add"), last, 0)
    return _into_rows(op, size, sums.cast(op.dtype), indices, None)
