"""Norms and their gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ingot.torch._ir import Expr, Value, ir
from ingot.torch._lowerings.elementwise import sqrt
from ingot.torch._lowerings.table import Op, aten, lowers, widened


def moments(x: Value, axes: list[int]) -> tuple[Value, Value]:
    """The mean and the biased variance. A second pass corrects the mean, so a flat row gives 0."""
    rough = ir.mean(x, axes, True)
    mean = rough + ir.mean(x - rough, axes, True)
    return mean, ir.mean((x - mean) * (x - mean), axes, True)


def _last_axes(x: Value, shape: Sequence[Any]) -> list[int]:
    return list(range(x.rank - len(shape), x.rank))


@lowers(aten.native_layer_norm.default)
def layer_norm(
    op: Op, x: Value, shape: Sequence[Any], weight: Value | None, bias: Value | None, eps: Any
) -> list[Value]:
    x = ir.widen(x)
    mean, variance = moments(x, _last_axes(x, shape))
    scale = 1 / sqrt(variance + op.tensor(eps, x.dtype))
    y = (x - mean) * scale
    y = y if weight is None else y * weight.cast(x.dtype)
    return [y if bias is None else y + bias.cast(x.dtype), mean, scale]


@lowers(aten._fused_rms_norm.default)
def _rms_norm(
    op: Op, x: Value, shape: Sequence[Any], weight: Value | None, eps: Any
) -> list[Value]:
    x = ir.widen(x)
    if eps is None:
        eps = torch.finfo(getattr(torch, x.dtype)).eps
    scale = 1 / sqrt(ir.mean(x * x, _last_axes(x, shape), True) + op.tensor(eps, x.dtype))
    return [x * scale if weight is None else x * scale * weight.cast(x.dtype), scale]


def _norm_backward(
    op: Op,
    gradient: Value,
    x: Value,
    shape: Sequence[Any],
    mean: Value | None,
    scale: Value,
    weight: Value | None,
) -> list[Value]:
    """Of the input, the weight and the bias. Without a mean, it is that of an RMS norm."""
    dtype, axes = widened(x.dtype), _last_axes(x, shape)
    rows = list(range(x.rank - len(shape)))

    def for_each_row(y: Value) -> Value:
        return ir.reshape(y, x.shape[: len(rows)] + [1] * len(shape))

    operands = [
        gradient,
        op.tensor(1, dtype) if weight is None else weight,
        x,
        op.tensor(0, dtype) if mean is None else for_each_row(mean),
        for_each_row(scale),
    ]

    def each(formula: Callable[..., Expr], *more: Value) -> Value:
        """Each pass normalises `x` anew, which costs less than storing that."""

        def body(*elements: Expr) -> Expr:
            g, w, x, center, factor, *rest = (e.cast(dtype) for e in elements)
            return formula(g, w, (x - center) * factor, factor, *rest)

        return ir.map([*operands, *more], body)

    slope = ir.mean(each(lambda g, w, y, _: g * w * y), axes, True)
    offset = (
        op.tensor(0, dtype) if mean is None else ir.mean(each(lambda g, w, *_: g * w), axes, True)
    )
    return [
        each(lambda g, w, y, factor, a, b: (g * w - b - y * a) * factor, slope, offset),
        ir.sum(each(lambda g, w, y, _: g * y), rows),
        ir.sum(gradient.cast(dtype), rows),
    ]


@lowers(aten.native_layer_norm_backward.default)
def _layer_norm_backward(
    op: Op,
    gradient: Value,
    x: Value,
    shape: Sequence[Any],
    mean: Value,
    scale: Value,
    weight: Value | None,
    *_: Any,
) -> list[Value]:
    return _norm_backward(op, gradient, x, shape, mean, scale, weight)


@lowers(aten._fused_rms_norm_backward.default)
def _rms_norm_backward(
    op: Op, gradient: Value, x: Value, shape: Sequence[Any], scale: Value, weight: Any, *_: Any
) -> list[Value]:
    return _norm_backward(op, gradient, x, shape, None, scale, weight)[:2]


@lowers(aten._weight_norm_interface_backward.default)
def _weight_norm_backward(
    op: Op, gradient: Value, direction: Value, length: Value, norms: Value, dim: int
) -> list[Value]:
    gradient, direction = ir.widen(gradient), ir.widen(direction)
    others = [axis for axis in range(direction.rank) if axis != dim]
    products = ir.sum(gradient * direction, others, True)
    length, norms = (ir.reshape(ir.widen(x), products.shape) for x in (length, norms))
    of_length = products / norms
    of_direction = (gradient - direction * (of_length / norms)) * (length / norms)
    return [of_direction, ir.reshape(of_length, op.type(1).shape)]
