"""Diagonals and triangles of matrices."""

from collections.abc import Callable
from typing import Any

from ingot.torch._ir import Shape, Size, Value, ir
from ingot.torch._lowerings.elementwise import where
from ingot.torch._lowerings.table import Op, aten, lowers


def _on_diagonal(rank: int, offset: int, rows: int, columns: int) -> Callable[[Shape], Shape]:
    """Maps an index of the diagonals, which lie along the last axis, to one of the matrices."""

    def locate(i: Shape) -> Shape:
        own = {rows % rank: i[-1] + max(-offset, 0), columns % rank: i[-1] + max(offset, 0)}
        others = iter(i)
        return [own[axis] if axis in own else next(others) for axis in range(rank)]

    return locate


@lowers(aten.diagonal.default)
def _diagonal(op: Op, x: Value, offset: int, rows: int, columns: int) -> Value:
    return ir.view(x, op.shape, _on_diagonal(x.rank, offset, rows, columns))


@lowers(aten.diagonal_scatter.default)
def _diagonal_scatter(op: Op, x: Value, part: Value, offset: int, rows: int, columns: int) -> Value:
    return ir.scatter(x, part.cast(x.dtype), _on_diagonal(x.rank, offset, rows, columns))


@lowers(aten.diag_embed.default)
def _diag_embed(op: Op, x: Value, offset: int, rows: int, columns: int) -> Value:
    def source(i: Shape) -> Shape:
        others = [at for k, at in enumerate(i) if k not in (rows % len(i), columns % len(i))]
        return [*others, i[rows] - max(-offset, 0), i[columns] - i[rows] - offset]

    # The distance from the diagonal indexes an axis of size 1, so all else gets the fill.
    return ir.view(ir.unsqueeze(x, [-1]), op.shape, source, 0)


@lowers(aten.diagonal_backward.default)
def _diagonal_backward(op: Op, gradient: Value, sizes: Any, *diagonal: int) -> Value:
    return _diag_embed(op, gradient, *diagonal)


def _diagonal_numbers(x: Value) -> Value:
    return x.graph.iota(x.shape[-2:], lambda i: i[1] - i[0])


@lowers(aten.tril.default)
def _tril(op: Op, x: Value, diagonal: Size) -> Value:
    return where(_diagonal_numbers(x) <= op.tensor(diagonal, "int64"), x, 0)


@lowers(aten.triu.default)
def _triu(op: Op, x: Value, diagonal: Size) -> Value:
    return where(_diagonal_numbers(x) >= op.tensor(diagonal, "int64"), x, 0)
