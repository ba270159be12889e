"""Convolutions and their gradients."""

from collections.abc import Sequence
from typing import Any

from ingot.torch._ir import Shape, Size, Value, ir
from ingot.torch._lowerings.table import Op, along, aten, each_axis, lowers


def _window(weight: Value, stride: Any, padding: Any, dilation: Any) -> list[Any]:
    numbers = (each_axis(x, weight.rank - 2) for x in (stride, dilation, padding, padding))
    return [ir.WindowAxis(*axis) for axis in zip(weight.shape[2:], *numbers, strict=True)]


def _convolve(
    x: Value, weight: Value, window: list[Any], groups: int, transposed: bool, shape: Shape
) -> Value:
    x, weight = ir.widen(x), ir.widen(weight)
    if transposed:
        return ir.transposed_convolution(x, weight, window, groups, shape[2:])
    # A transposed convolution's gradient may have more windows than its input had elements.
    return ir.view(ir.convolution(x, weight, window, groups), shape, lambda i: i)


@lowers(aten.convolution.default)
def _convolution(
    op: Op,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[Size],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Value:
    window = _window(weight, stride, padding, dilation)
    y = _convolve(x, weight, window, groups, transposed, op.shape)
    return y if bias is None else y + along(ir.widen(bias), 1, y.rank)


def _weight_gradient(image: Value, gradient: Value, window: list[Any], groups: int) -> Value:
    """[outputs, channels / groups, taps...], for the gradient of a plain convolution's result."""
    rank = len(window)
    channels, outputs = image.shape[1] // groups, gradient.shape[1] // groups
    taps = [axis.size for axis in window]
    pixels = [gradient.shape[0], *gradient.shape[2:]]
    patches = ir.view(
        ir.windows(ir.widen(image), window, 0),
        [groups, *taps, channels, *pixels],
        lambda i: [i[rank + 2], i[0] * channels + i[rank + 1], *i[rank + 3 :], *i[1 : rank + 1]],
    )
    columns = ir.view(
        ir.widen(gradient),
        [groups, *pixels, outputs],
        lambda i: [i[1], i[0] * outputs + i[-1], *i[2:-1]],
    )
    return ir.view(
        ir.contract(patches, columns, 1, rank + 1),
        [groups * outputs, channels, *taps],
        lambda i: [i[0] // outputs, *i[2:], i[1], i[0] % outputs],
    )


@lowers(aten.convolution_backward.default)
def _convolution_backward(
    op: Op,
    gradient: Value,
    x: Value,
    weight: Value,
    bias_sizes: Any,
    stride: Sequence[int],
    padding: Sequence[Size],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Any,
    groups: int,
    wanted: Sequence[bool],
) -> list[Value]:
    window = _window(weight, stride, padding, dilation)
    return [
        _convolve(gradient, weight, window, groups, not transposed, x.shape),
        _weight_gradient(*((gradient, x) if transposed else (x, gradient)), window, groups),
        ir.sum(gradient, [0, *range(2, gradient.rank)]),
    ]
