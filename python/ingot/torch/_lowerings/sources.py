"""Operators that make a tensor from numbers alone."""

from typing import Any

from ingot.torch._ir import Value
from ingot.torch._lowerings.table import Op, aten, lowers, prims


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


@lowers(aten._assert_tensor_metadata)
def _checked_while_tracing(op: Op, *_: Any) -> None:
    return None
