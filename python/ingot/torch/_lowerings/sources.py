"""Operators that make a tensor from numbers alone."""

from typing import Any

from ingot.torch._ir import Value
from ingot.torch._lowerings.elementwise import where
from ingot.torch._lowerings.table import Op, aten, is_float, lowers, prims, widened


@lowers(
    aten.empty.memory_format,
    aten.empty_like,
    aten.empty_permuted,
    aten.empty_strided,
    aten.new_empty,
    aten.new_empty_strided,
    aten.new_zeros,
    aten.zero,
    aten.zeros.default,
    aten.zeros_like,
    aten._efficientzerotensor,
    prims.empty,
    prims.empty_permuted,
    prims.empty_strided,
)
def _zeros(op: Op, *_: Any) -> Value:
    return op.tensor(0, op.dtype)


@lowers(aten.new_ones, aten.ones.default, aten.ones_like)
def _ones(op: Op, *_: Any) -> Value:
    return op.tensor(1, op.dtype)


@lowers(
    aten.fill,
    aten.full.default,
    aten.full_like,
    aten.new_full,
    aten.scalar_tensor,
    prims.fill,
    prims.full,
    prims.full_like,
    prims.scalar_tensor,
)
def _full(op: Op, *arguments: Any) -> Value:
    return op.tensor(arguments[-1], op.dtype)


@lowers(prims.iota)
def _iota(op: Op, length: Any, *, start: Any, step: Any) -> Value:
    return op.graph.iota(op.shape, lambda i: start + i[0] * step)


@lowers(aten.linspace)
def _linspace(op: Op, start: Any, end: Any, steps: int) -> Value:
    """Each half counts from its own end, so both ends are exact."""
    real = widened(op.dtype) if is_float(op.dtype) else "float64"
    first, last = (op.tensor(x, op.dtype).cast(real) for x in (start, end))
    if steps == 1:
        return first
    i, step = op.graph.iota([steps], 0), (last - first) / (steps - 1)
    return where(
        i < steps // 2, first + step * i.cast(real), last - step * (steps - 1 - i).cast(real)
    )


@lowers(aten._assert_tensor_metadata)
def _checked_while_tracing(op: Op, *_: Any) -> None:
    return None
