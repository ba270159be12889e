"""Reductions along axes."""

import math
from typing import Any

from ingot.torch._ir import Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import maximum, sqrt
from ingot.torch._lowerings.layers.normalization import moments
from ingot.torch._lowerings.moves.indexing import take_along
from ingot.torch._lowerings.moves.movement import at_least_1d, flattened
from ingot.torch._lowerings.table import Op, aten, axes_of, is_float, lowers, prims

_ON_BOOLS = {"add": "or", "mul": "and", "max": "or", "min": "and"}


def combiner(name: str, dtype: str) -> str:
    """The scalar operation that adds, multiplies or compares elements of that type."""
    return _ON_BOOLS[name] if dtype == "bool" else name


def reduced(x: Value, name: str, axes: list[int], keep_dims: bool = False) -> Value:
    return ir.reduce(x, combiner(name, x.dtype), axes, keep_dims)


def require_all(condition: Value, why: str) -> None:
    ir.require_true(ir.reduce(condition, "and", list(range(condition.rank))), why)


def comparable(x: Value) -> Value:
    return x.cast("uint8") if x.dtype == "bool" else ir.widen(x)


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


def _logical(name: str, operator: Any) -> None:
    @lowers(operator.default, operator.dim, operator.dims)
    def lower(op: Op, x: Value, dims: Any = None, keepdim: bool = False) -> Value:
        return ir.reduce(x.cast("bool"), name, [] if dims == [] else axes_of(x, dims), keepdim)


_logical("or", aten.any)
_logical("and", aten.all)


def _extreme(name: str, position: Any, with_value: Any) -> None:
    def find(x: Value, dim: int) -> Value:
        return ir.arg_extreme(comparable(at_least_1d(x)), name, dim, keep_dims=True)

    @lowers(position)
    def only_position(op: Op, x: Value, dim: int | None, keepdim: bool) -> Value:
        return ir.reshape(find(flattened(x), 0) if dim is None else find(x, dim), op.shape)

    @lowers(with_value)
    def both(op: Op, x: Value, dim: int, keepdim: bool) -> list[Value]:
        return elements_and_positions(op, x, dim, find(x, dim))


def elements_and_positions(op: Op, x: Value, dim: int, positions: Value) -> list[Value]:
    """The two results of an operator that picks elements along an axis."""
    return [ir.reshape(y, op.shape) for y in (take_along(x, dim, positions), positions)]


_extreme("max", aten.argmax.default, aten.max.dim)
_extreme("min", aten.argmin.default, aten.min.dim)


def _variance_and_mean(op: Op, x: Value, axes: list[int], correction: Any) -> list[Value]:
    mean, biased = moments(ir.widen(x), axes)
    count = op.tensor(math.prod(x.shape[axis] for axis in axes), "float64")
    freedom = maximum(count - op.tensor(1 if correction is None else correction, "float64"), 0)
    return [ir.reshape(y, op.shape) for y in (biased * (count / freedom).cast(biased.dtype), mean)]


@lowers(prims.var)
def _primitive_variance(op: Op, x: Value, dims: Any, correction: Any, **_: Any) -> Value:
    return _variance_and_mean(op, x, axes_of(x, dims) if dims else [], correction)[0]


def _spread(operator: Any, *, takes_root: bool) -> None:
    @lowers(operator.correction)
    def lower(op: Op, x: Value, dims: Any, *, correction: Any, keepdim: bool) -> Any:
        variance, mean = _variance_and_mean(op, x, axes_of(x, dims), correction)
        spread = sqrt(variance) if takes_root else variance
        return [spread, mean] if isinstance(op.result, list | tuple) else spread


_spread(aten.var, takes_root=False)
_spread(aten.var_mean, takes_root=False)
_spread(aten.std, takes_root=True)
_spread(aten.std_mean, takes_root=True)


@lowers(prims.xor_sum)
def _xor_sum(op: Op, x: Value, dims: Any, **_: Any) -> Value:
    return ir.reduce_together([x], dims, [0], lambda a, b: [a[0] ^ b[0]])[0] if dims else x


@lowers(aten.hash_tensor.default)
def _hash(op: Op, x: Value, dims: Any, *, keepdim: bool, mode: int) -> Value:
    if mode != 0:
        raise Unsupported(f"it has no mode {mode}")
    bits = x.cast("float64").bitcast("uint64") if is_float(x.dtype) else x.cast("uint64")
    return ir.reshape(_xor_sum(op, bits, axes_of(x, dims)), op.shape)


@lowers(aten._assert_async)
def _assert(op: Op, condition: Value, why: str = "an assertion has failed") -> None:
    require_all(condition.cast("bool"), why)


def _on_an_axis(op: Op, x: Value) -> Value:
    return (x if x.rank else ir.reshape(x, [1])).cast(op.dtype)


@lowers(aten._softmax.default)
def _softmax(op: Op, x: Value, dim: int, half_to_float: bool) -> Value:
    return ir.reshape(ir.softmax(_on_an_axis(op, x), dim), op.shape)


@lowers(aten._log_softmax.default)
def _log_softmax(op: Op, x: Value, dim: int, half_to_float: bool) -> Value:
    return ir.reshape(ir.log_softmax(_on_an_axis(op, x), dim), op.shape)
