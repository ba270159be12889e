"""Norms and their gradients."""

from collections.abc import Sequence
from typing import Any

from ingot.torch._ir import Value, ir
from ingot.torch._lowerings.elementwise import sqrt
from ingot.torch._lowerings.table import Op, aten, lowers


def moments(x: Value, axes: list[int]) -> tuple[Value, Value]:
    """The mean and the biased variance. A second pass corrects the mean, so a flat row gives 0."""
    rough = ir.mean(x, axes, True)
    mean = rough + ir.mean(x - rough, axes, True)
    return mean, ir.mean((x - mean) * (x - mean), axes, True)


@lowers(aten.native_layer_norm.default)
def _layer_norm(
    op: Op, x: Value, shape: Sequence[Any], weight: Value | None, bias: Value | None, eps: Any
) -> list[Value]:
    x = ir.widen(x)
    mean, variance = moments(x, list(range(x.rank - len(shape), x.rank)))
    scale = 1 / sqrt(variance + op.tensor(eps, x.dtype))
    y = (x - mean) * scale
    y = y if weight is None else y * weight.cast(x.dtype)
    return [y if bias is None else y + bias.cast(x.dtype), mean, scale]
