"""Padding. A negative amount crops."""

from collections.abc import Callable, Sequence
from typing import Any

from ingot.torch._ir import Shape, Size, Value, ir
from ingot.torch._lowerings.elementwise import where
from ingot.torch._lowerings.table import Op, aten, lowers, replaced


def _amounts(padding: Sequence[Size], rank: int) -> tuple[Shape, Shape]:
    """Before and after each axis. PyTorch lists pairs, from the last axis on."""
    backwards = [0] * (2 * rank - len(padding)) + list(reversed(padding))
    return backwards[1::2], backwards[::2]


@lowers(aten.constant_pad_nd.default)
def _constant_pad(op: Op, x: Value, padding: Sequence[Size], fill: Any) -> Value:
    amounts = _amounts(padding, x.rank)
    if isinstance(fill, int | float):
        return ir.pad(x, *amounts, fill)
    is_inside = ir.pad(op.graph.full(x.shape, True, "bool"), *amounts, False)
    return where(is_inside, ir.pad(x, *amounts, 0), op.tensor(fill, x.dtype))


def _reflected(position: Size, size: Size) -> Size:
    distance = ir.max_size(position, -position)
    return ir.min_size(distance, 2 * (size - 1) - distance)


def _clamped(position: Size, size: Size) -> Size:
    return ir.min_size(ir.max_size(position, 0), size - 1)


def _folded(
    gradient: Value, axis: int, before: Size, size: Size, inside: Callable[[Size, Size], Size]
) -> Value:
    """Crops one axis, and adds its borders to the elements that they were copied from."""
    padded = gradient.shape[axis]

    def add_border(total: Value, start: Size, count: Size) -> Value:
        def target(i: Shape) -> Shape:
            return replaced(i, axis, inside(start + i[axis] - before, size))

        border = ir.slice(gradient, axis, start, count)
        return total if count == 0 else ir.scatter(total, border, target, "add")

    shape = replaced(gradient.shape, axis, size)
    middle = ir.view(gradient, shape, lambda i: replaced(i, axis, i[axis] + before), 0)
    left, right = (_clamped(count, padded + 1) for count in (before, padded - size - before))
    return add_border(add_border(middle, 0, left), padded - right, right)


def _from_inside(name: str, inside: Callable[[Size, Size], Size]) -> None:
    """`inside` maps a position along an axis of some size to the one that it is copied from."""

    @lowers(*(getattr(aten, f"{name}_pad{rank}d").default for rank in (1, 2, 3)))
    def forward(op: Op, x: Value, padding: Sequence[Size]) -> Value:
        before, after = _amounts(padding, x.rank)

        def source(i: Shape) -> Shape:
            return [
                i[k] if before[k] == after[k] == 0 else inside(i[k] - before[k], size)
                for k, size in enumerate(x.shape)
            ]

        return ir.view(x, op.shape, source)

    @lowers(*(getattr(aten, f"{name}_pad{rank}d_backward").default for rank in (1, 2, 3)))
    def backward(op: Op, gradient: Value, x: Value, padding: Sequence[Size]) -> Value:
        gradient = ir.widen(gradient)
        for axis, before in enumerate(_amounts(padding, x.rank)[0]):
            gradient = _folded(gradient, axis, before, x.shape[axis], inside)
        return gradient


_from_inside("reflection", _reflected)
_from_inside("replication", _clamped)
