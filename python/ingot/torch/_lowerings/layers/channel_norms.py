"""Batch norm and group norm, and their gradients. Their tensors are [batch, channels, pixels...].

A large tensor is only ever read, with numbers for each channel beside it. What two nodes shared of
its size would be stored, so each formula is one map.
"""

import math
from typing import Any

from ingot.torch._ir import Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import fma, sqrt
from ingot.torch._lowerings.table import Op, along, aten, lowers


def _moments(x: Value, axes: list[int]) -> tuple[Value, Value]:
    """The mean and the biased variance. A second pass corrects the mean, for flat channels."""
    rough = ir.mean(x, axes, True)
    mean = rough + ir.mean(x - rough, axes, True)
    return mean, ir.mean(ir.map([x, mean], lambda x, m: (x - m) * (x - m)), axes, True)


def _centered_products(gradient: Value, x: Value, mean: Value) -> Value:
    return ir.map([gradient, x, mean], lambda g, x, m: g * (x - m))


def _per_channel(op: Op, vector: Value | None, x: Value, default: float = 1) -> Value:
    if vector is None:
        return op.tensor(default, x.dtype)
    return along(ir.reshape(vector, [x.shape[1]]).cast(x.dtype), 1, x.rank)


def _inverse_deviation(op: Op, variance: Value, eps: Any) -> Value:
    return 1 / sqrt(variance + op.tensor(eps, variance.dtype))


def _normalized(x: Value, mean: Value, scale: Value, shift: Value) -> Value:
    return ir.map([x, mean, scale, shift], lambda x, m, a, b: fma(x - m, a, b))


def _input_gradient(
    gradient: Value, x: Value, mean: Value, scale: Value, slope: Value, shift: Value
) -> Value:
    operands = [gradient, x, mean, scale, slope, shift]
    return ir.map(operands, lambda g, x, m, a, b, c: g * a - fma(x - m, b, c))


def _across_batch(x: Value) -> list[int]:
    if 0 in x.shape:
        raise Unsupported("it normalises an empty tensor")
    return [0, *range(2, x.rank)]


@lowers(aten._native_batch_norm_legit_functional.default)
def _batch_norm(
    op: Op,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_variance: Value | None,
    training: bool,
    momentum: Any,
    eps: Any,
) -> list[Any]:
    """The result, the mean and the inverse deviation, and then the new running statistics."""
    x, axes = ir.widen(x), _across_batch(x)
    running = [_per_channel(op, y, x) for y in (running_mean, running_variance)]
    if not training and (running_mean is None or running_variance is None):
        raise Unsupported("it has no statistics")
    mean, variance = _moments(x, axes) if training else running
    inverse = _inverse_deviation(op, variance, eps)
    scale, shift = inverse * _per_channel(op, weight, x), _per_channel(op, bias, x, 0)
    if training:
        y = _normalized(x, mean, scale, shift)
        count = op.tensor(math.prod(x.shape[axis] for axis in axes), x.dtype)
        share = op.tensor(momentum, x.dtype)
        seen = mean, variance * (count / (count - 1))
        running = [share * new + (1 - share) * old for new, old in zip(seen, running, strict=True)]
    else:
        y = fma(x, scale, shift - mean * scale)
    return [y, *(ir.reshape(z, [x.shape[1]]) for z in (mean, inverse, *running))]


@lowers(aten.native_batch_norm.default)
def _native_batch_norm(op: Op, *arguments: Any) -> list[Any]:
    if arguments[5] and any(x is not None for x in arguments[3:5]):
        raise Unsupported("it changes its statistics in place")
    return _batch_norm(op, *arguments)[:3]


@lowers(aten._native_batch_norm_legit.no_stats)
def _without_statistics(op: Op, x: Value, weight: Any, bias: Any, *options: Any) -> list[Any]:
    return _batch_norm(op, x, weight, bias, None, None, *options)[:3]


@lowers(aten._native_batch_norm_legit_no_training.default, aten._batch_norm_no_update.default)
def _with_fixed_statistics(op: Op, *arguments: Any) -> list[Any]:
    """The fourth result of the second is scratch memory for cuDNN, which is empty elsewhere."""
    results = _batch_norm(op, *arguments[:5], False, *arguments[5:])  # type: ignore[call-arg]
    return [*results[:3], None][: len(op.result)]


@lowers(aten._batch_norm_with_update_functional.default)
def _with_update(op: Op, *arguments: Any) -> list[Any]:
    results = _batch_norm(op, *arguments[:5], True, *arguments[5:])  # type: ignore[call-arg]
    return [*results[:3], None, *results[3:]]


@lowers(aten.native_batch_norm_backward.default, aten.batch_norm_backward.default)
def _batch_norm_backward(
    op: Op,
    gradient: Value,
    x: Value,
    weight: Value | None,
    running_mean: Value | None,
    running_variance: Value | None,
    saved_mean: Value | None,
    saved_inverse: Value | None,
    training: bool,
    eps: Any,
    *_: Any,
) -> list[Value]:
    x, axes = ir.widen(x), _across_batch(x)
    gradient = gradient.cast(x.dtype)
    statistics = (saved_mean, saved_inverse) if training else (running_mean, running_variance)
    if any(y is None for y in statistics):
        raise Unsupported("it has no statistics")
    mean, second = (_per_channel(op, y, x) for y in statistics)
    inverse = second if training else _inverse_deviation(op, second, eps)
    of_bias = ir.sum(gradient, axes, True)
    of_weight = ir.sum(_centered_products(gradient, x, mean), axes, True) * inverse
    scale = inverse * _per_channel(op, weight, x)
    share = scale / op.tensor(math.prod(x.shape[axis] for axis in axes), x.dtype)
    of_input = (
        _input_gradient(gradient, x, mean, scale, of_weight * inverse * share, of_bias * share)
        if training
        else gradient * scale
    )
    return [of_input, *(ir.reshape(y, [x.shape[1]]) for y in (of_weight, of_bias))]


class _Groups:
    """Sums are taken over each channel's pixels first, which is fast in any layout."""

    def __init__(self, op: Op, x: Value, count: int) -> None:
        if 0 in x.shape:
            raise Unsupported("it normalises an empty tensor")
        self._shape = [*x.shape[:2], *[1] * (x.rank - 2)]
        self._grouped = [x.shape[0], count, x.shape[1] // count]
        self._size = op.tensor(math.prod(x.shape[1:]) // count, x.dtype)

    def channel_sums(self, x: Value) -> Value:
        return ir.sum(x, list(range(2, x.rank)), True)

    def mean(self, channel_sums: Value) -> Value:
        """[batch, groups]"""
        return ir.sum(ir.reshape(channel_sums, self._grouped), [2]) / self._size

    def spread(self, of_groups: Value) -> Value:
        """To each channel."""
        return ir.stored(
            ir.reshape(ir.view(of_groups, self._grouped, lambda i: i[:2]), self._shape)
        )


@lowers(aten.native_group_norm.default)
def _group_norm(
    op: Op, x: Value, weight: Value | None, bias: Value | None, *options: Any
) -> list[Value]:
    x, (count, eps) = ir.widen(x), options[3:]
    groups = _Groups(op, x, count)
    rough = groups.mean(groups.channel_sums(x))
    mean = rough + groups.mean(groups.channel_sums(x - groups.spread(rough)))
    center = groups.spread(mean)
    squares = ir.map([x, center], lambda x, m: (x - m) * (x - m))
    inverse = _inverse_deviation(op, groups.mean(groups.channel_sums(squares)), eps)
    scale = groups.spread(inverse) * _per_channel(op, weight, x)
    return [_normalized(x, center, scale, _per_channel(op, bias, x, 0)), mean, inverse]


@lowers(aten.native_group_norm_backward.default)
def _group_norm_backward(
    op: Op, gradient: Value, x: Value, mean: Value, inverse: Value, weight: Any, *options: Any
) -> list[Value]:
    if 0 in x.shape:
        return [op.tensor(0, x.dtype)] * 3
    x = ir.widen(x)
    groups, gradient = _Groups(op, x, options[3]), gradient.cast(x.dtype)
    mean, inverse = (groups.spread(y.cast(x.dtype)) for y in (mean, inverse))
    of_bias = groups.channel_sums(gradient)
    of_weight = groups.channel_sums(_centered_products(gradient, x, mean)) * inverse
    scale = inverse * _per_channel(op, weight, x)
    slope, shift = (groups.spread(groups.mean(y * scale)) for y in (of_weight * inverse, of_bias))
    return [
        _input_gradient(gradient, x, mean, scale, slope, shift),
        *(ir.reshape(ir.sum(y, [0]), [x.shape[1]]) for y in (of_weight, of_bias)),
    ]
