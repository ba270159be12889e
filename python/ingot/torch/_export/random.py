"""Random operators, which draw from Ingot's generator. PyTorch decomposes the others into these."""

from typing import Any

from ingot.torch._export.table import lowers_for_export
from ingot.torch._ir import Value, ir
from ingot.torch._lowerings.elementwise import where
from ingot.torch._lowerings.table import Op, aten, prims, widened


def _uniform(op: Op, low: Any, high: Any) -> Value:
    low, high = (op.tensor(x, widened(op.dtype)) for x in (low, high))
    draws = ir.RandomDraws(op.graph).uniform(op.shape, op.dtype)
    # Half of the range can't overflow.
    y = (2 * (draws * (high / 2 - low / 2) + low / 2)).cast(op.dtype)
    # Rounding must not reach the upper bound.
    return where(y < high.cast(op.dtype), y, low.cast(op.dtype))


@lowers_for_export(aten.rand.default, aten.rand_like.default)
def _rand(op: Op, *_: Any) -> Value:
    return _uniform(op, 0, 1)


@lowers_for_export(aten.uniform.default, prims.uniform.default)
def _uniform_between(op: Op, like: Any, low: Any, high: Any, **_: Any) -> Value:
    return _uniform(op, low, high)


@lowers_for_export(
    aten.randn.default,
    aten.randn_like.default,
    aten.normal_functional.default,
    prims.normal.default,
)
def _normal(op: Op, like: Any, mean: Any = 0, std: Any = 1, **_: Any) -> Value:
    draws = ir.RandomDraws(op.graph).normal(op.shape, op.dtype)
    return draws * op.tensor(std, draws.dtype) + op.tensor(mean, draws.dtype)


@lowers_for_export(aten.exponential.default)
def _exponential(op: Op, like: Value, rate: float, **_: Any) -> Value:
    return ir.RandomDraws(op.graph).exponential(op.shape, op.dtype) / rate


def _integers(op: Op, bounds: Any) -> Value:
    low, high = (op.tensor(x, "int64") for x in (0, *bounds)[-2:])
    ir.require_true(low < high, "the range to draw from is empty")
    bits = ir.RandomDraws(op.graph).bits(op.shape)
    return (bits % (high - low).cast("uint64")).cast("int64") + low


@lowers_for_export(aten.randint.default, aten.randint.low)
def _randint(op: Op, *bounds_and_shape: Any) -> Value:
    return _integers(op, bounds_and_shape[:-1])


@lowers_for_export(aten.randint_like.default, aten.randint_like.low_dtype)
def _randint_like(op: Op, like: Value, *bounds: Any) -> Value:
    return _integers(op, bounds)


@lowers_for_export(aten.randperm.default)
def _randperm(op: Op, count: Any) -> Value:
    return ir.argsort(ir.RandomDraws(op.graph).bits(op.shape), 0, op.shape[0], False)


@lowers_for_export(aten.bernoulli.default, aten.bernoulli.p, aten.bernoulli.Tensor)
def _bernoulli(op: Op, x: Value, p: Any = None, **_: Any) -> Value:
    chance = op.tensor(x if p is None else p, "float64" if x.dtype == "float64" else "float32")
    is_valid = ir.reduce((chance >= 0) & (chance <= 1), "and", list(range(chance.rank)))
    ir.require_true(is_valid, "a probability must be from 0 to 1")
    return ir.RandomDraws(op.graph).uniform(op.shape, chance.dtype) < chance


@lowers_for_export(aten.multinomial.default)
def _multinomial(op: Op, weights: Value, count: Any, replacement: bool, **_: Any) -> Value:
    """Each class arrives after a time whose rate is its weight, and the first ones are drawn."""
    weights = ir.widen(weights)
    *batch, classes = weights.shape
    largest = ir.reduce(weights, "max", [-1], True)
    is_valid = (weights >= 0) & (largest > 0) & (largest < float("inf"))
    ir.require_true(
        ir.reduce(is_valid, "and", list(range(weights.rank))),
        "probabilities must be finite, not negative, and not all 0",
    )
    op.graph.require_le(1 if replacement else count, classes, "there are too few classes to draw")
    rates = weights / largest
    draws = ir.RandomDraws(op.graph)
    if not replacement:
        return ir.argsort(rates / draws.exponential(rates.shape, rates.dtype), -1, count, True)
    times = draws.exponential([*batch, count, classes], rates.dtype)
    return ir.arg_extreme(ir.unsqueeze(rates, [-2]) / times, "max", -1)
