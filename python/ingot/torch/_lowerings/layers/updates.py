"""The elementwise steps of optimisers. Each comes once for every parameter, so it must be quick to
trace."""

from typing import Any

from torch._inductor import inductor_prims

from ingot.torch._ir import Expr, Value
from ingot.torch._lowerings.elementwise import add, computed, fma, multiply, pointwise, where
from ingot.torch._lowerings.table import Op, aten, is_float, lowers


def _multiply_add(a: Expr, b: Expr, c: Expr) -> Expr:
    return fma(a, b, c) if is_float(c.dtype) else add(multiply(a, b), c)


def _lerp(start: Expr, end: Expr, weight: Expr) -> Expr:
    """It counts from the nearer end, so both are exact."""
    is_near_start = abs(weight) < 0.5
    return fma(
        where(is_near_start, weight, weight - 1), end - start, where(is_near_start, start, end)
    )


# Dynamo writes this one where a factor is a tensor.
pointwise(_multiply_add, inductor_prims.fma)
pointwise(_lerp, aten.lerp.Scalar, aten.lerp.Tensor)


@lowers(aten.addcmul.default)
def _addcmul(op: Op, x: Value, a: Value, b: Value, *, value: Any) -> Value:
    return computed(op, lambda x, a, b, c: _multiply_add(multiply(c, a), b, x), x, a, b, value)


@lowers(aten.addcdiv.default)
def _addcdiv(op: Op, x: Value, a: Value, b: Value, *, value: Any) -> Value:
    return computed(op, lambda x, a, b, c: x + c * a / b, x, a, b, value)
