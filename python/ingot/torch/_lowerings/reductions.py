"""Reductions along axes."""

from typing import Any

from ingot.torch._ir import Value, ir
from ingot.torch._lowerings.table import Op, aten, axes_of, lowers, prims

_ON_BOOLS = {"add": "or", "mul": "and", "max": "or", "min": "and"}


def reduced(x: Value, name: str, axes: list[int], keep_dims: bool = False) -> Value:
    return ir.reduce(x, _ON_BOOLS[name] if x.dtype == "bool" else name, axes, keep_dims)


def _reduction(name: str, primitive: Any, *operators: Any) -> None:
    @lowers(primitive)
    def along_these(op: Op, x: Value, dims: list[int], **_: Any) -> Value:
        return reduced(x.cast(op.dtype), name, axes_of(x, dims) if dims else [])

    @lowers(*operators)
    def lower(op: Op, x: Value, dims: Any = None, keepdim: bool = False) -> Value:
        return reduced(x.cast(op.dtype), name, axes_of(x, dims), keepdim)


_reduction("add", prims.sum, aten.sum.default, aten.sum.dim_IntList)
_reduction("mul", prims.prod, aten.prod.default, aten.prod.dim_int)
_reduction("max", prims.amax, aten.amax.default, aten.max.default)
_reduction("min", prims.amin, aten.amin.default, aten.min.default)


@lowers(aten.mean.default, aten.mean.dim)
def _mean(op: Op, x: Value, dims: Any = None, keepdim: bool = False) -> Value:
    return ir.mean(x.cast(op.dtype), axes_of(x, dims), keepdim)


def _on_an_axis(op: Op, x: Value) -> Value:
    return (x if x.rank else ir.reshape(x, [1])).cast(op.dtype)


@lowers(aten._softmax.default)
def _softmax(op: Op, x: Value, dim: int, half_to_float: bool) -> Value:
    return ir.reshape(ir.softmax(_on_an_axis(op, x), dim), op.shape)


@lowers(aten._log_softmax.default)
def _log_softmax(op: Op, x: Value, dim: int, half_to_float: bool) -> Value:
    return ir.reshape(ir.log_softmax(_on_an_axis(op, x), dim), op.shape)
