"""Operators that address a tensor's storage. They compile where they stay inside their operand."""

from collections.abc import Callable, Sequence

from torch.fx.experimental.symbolic_shapes import statically_known_true

from ingot.torch._ir import Shape, Size, Unsupported, Value, ir
from ingot.torch._lowerings.moves.movement import flattened
from ingot.torch._lowerings.table import Op, aten, lowers, prims, storage_of
from ingot.torch._symbols import typical


def _order_in_memory(op: Op) -> list[int]:
    """The first operand's axes, from the outermost one."""
    x, step = op.examples[0], 1
    order = sorted(range(x.ndim), key=lambda axis: -typical(x.stride(axis)))
    for axis in reversed(order):
        if not statically_known_true((x.shape[axis] == 1) | (x.stride(axis) == step)):
            raise Unsupported("its operand has gaps or overlaps in memory")
        step = step * x.shape[axis]
    return order


def _addresses(
    op: Op, memory: Value, sizes: Shape, strides: Sequence[Size], offset: Size | None
) -> Callable[[Shape], Shape]:
    x = op.examples[0]
    # An offset counts from the storage's start. No guard tells where in its storage an input lies.
    if offset is not None and not (
        storage_of(x) in op.surroundings.storages and statically_known_true(x.storage_offset() == 0)
    ):
        raise Unsupported("its operand may not be at the start of its storage")

    def address(i: Shape) -> Shape:
        start = 0 if offset is None else offset
        return [start + sum(at * stride for at, stride in zip(i, strides, strict=True))]

    (last,) = address([size - 1 for size in sizes])
    op.graph.require_le(last, memory.shape[0] - 1, "it reaches memory outside its operand")
    return address


@lowers(aten.as_strided.default, aten.as_strided_copy.default, prims.as_strided)
def _as_strided(
    op: Op, x: Value, sizes: Shape, strides: Sequence[Size], offset: Size | None
) -> Value:
    memory = flattened(ir.transpose(x, _order_in_memory(op)))
    return ir.view(memory, op.shape, _addresses(op, memory, op.shape, strides, offset))


@lowers(aten.as_strided_scatter.default, prims.as_strided_scatter)
def _as_strided_scatter(
    op: Op, x: Value, part: Value, sizes: Shape, strides: Sequence[Size], offset: Size | None
) -> Value:
    order = _order_in_memory(op)
    laid_out = ir.transpose(x, order)
    memory = flattened(laid_out)
    target = _addresses(op, memory, part.shape, strides, offset)
    updated = ir.reshape(ir.scatter(memory, part.cast(x.dtype), target), laid_out.shape)
    return ir.transpose(updated, [order.index(axis) for axis in range(x.rank)])
