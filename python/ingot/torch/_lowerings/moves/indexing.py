"""Reading at positions that come from data. A position that is out of range fails the call."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ingot.torch._ir import Shape, Size, Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import where
from ingot.torch._lowerings.moves.movement import at_least_1d, flattened, with_trailing_axes
from ingot.torch._lowerings.table import Op, aten, lowers, replaced

# Maps an index to the place that `ir.gather` reads, or that `ir.scatter` writes.
Locate: TypeAlias = Callable[[Shape], list[Size | Value]]


def wrapped(positions: Value, size: Size) -> Value:
    """Negative positions count from the end."""
    positions = positions.cast("int64")
    return where(positions < 0, positions + positions.graph.dim_value(size), positions)


def is_mask(index: Value) -> bool:
    return index.dtype in ("bool", "uint8")


def advanced_index(x: Value, indices: Sequence[Value | None]) -> tuple[Shape, Locate]:
    """The shape of `x[indices]`, and where in `x` each of its elements is."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(map(is_mask, given.values())):
        raise Unsupported("what a mask selects has a size that depends on the data")
    positions = ir.broadcast_together([wrapped(index, x.shape[k]) for k, index in given.items()])
    block = positions[0].shape
    kept = [size for axis, size in enumerate(x.shape) if axis not in given]
    # The positions' axes replace the indexed ones if those are adjacent, and otherwise come first.
    first = min(given) if max(given) - min(given) < len(given) else 0

    def locate(i: Shape) -> list[Size | Value]:
        chosen = (with_trailing_axes(each, len(kept) - first) for each in positions)
        others = iter(i[:first] + i[first + len(block) :])
        return [next(chosen if axis in given else others) for axis in range(x.rank)]

    return kept[:first] + block + kept[first:], locate


def take_along(x: Value, dim: int, positions: Value) -> Value:
    positions = at_least_1d(positions)
    return ir.gather(at_least_1d(x), positions.shape, lambda i: replaced(i, dim, positions))


@lowers(aten.embedding.default)
def _embedding(op: Op, table: Value, indices: Value, *_: Any) -> Value:
    return ir.take(table, indices, 0)


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(op: Op, x: Value, indices: Sequence[Value | None]) -> Value:
    return ir.gather(x, *advanced_index(x, indices))


@lowers(aten.index_select.default)
def _index_select(op: Op, x: Value, dim: int, index: Value) -> Value:
    return ir.reshape(ir.take(at_least_1d(x), at_least_1d(index), dim), op.shape)


@lowers(aten.gather.default)
def _gather(op: Op, x: Value, dim: int, index: Value, *, sparse_grad: bool) -> Value:
    return ir.reshape(take_along(x, dim, index), op.shape)


@lowers(aten.take.default)
def _take(op: Op, x: Value, index: Value) -> Value:
    x = flattened(x)
    return ir.take(x, wrapped(index, x.shape[0]), 0)
