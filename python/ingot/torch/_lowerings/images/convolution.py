"""Convolutions and their gradients."""

from collections.abc import Sequence
from typing import Any

from ingot.torch._ir import Shape, Size, Unsupported, Value, ir
from ingot.torch._lowerings.table import Op, along, aten, each_axis, lowers


def _window(weight: Value, stride: Any, padding: Any, dilation: Any, groups: Size) -> list[Any]:
    if not all(isinstance(x, int) for x in (*stride, *dilation, groups)):
        raise Unsupported("its strides, dilations or groups are not fixed")
    numbers = (each_axis(x, weight.rank - 2) for x in (stride, dilation, padding, padding))
    return [ir.WindowAxis(*axis) for axis in zip(weight.shape[2:], *numbers, strict=True)]


def _convolve(
    x: Value, weight: Value, window: list[Any], groups: int, transposed: bool, shape: Shape
) -> Value:
    if 0 in x.shape:
        raise Unsupported("it convolves an empty image")
    x, weight = ir.widen(x), ir.widen(weight)
    if weight.shape[:2] == [groups, 1]:
        # A depthwise convolution's vectors run along the channels.
        weight = ir.move_axis(ir.stored(ir.move_axis(weight, 0, -1)), -1, 0)
    if transposed:
        return ir.transposed_convolution(x, weight, window, groups, shape[2:])
    # A transposed convolution's gradient may have more windows than its input had elements.
    return ir.view(ir.convolution(x, weight, window, groups), shape, lambda i: i)


@lowers(aten.convolution.default, aten._convolution.default, aten._convolution.deprecated)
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
    *_: bool,
) -> Value:
    window = _window(weight, stride, padding, dilation, groups)
    y = _convolve(x, weight, window, groups, transposed, op.shape)
    return y if bias is None else y + along(ir.widen(bias), 1, y.rank)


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
    if 0 in gradient.shape or 0 in x.shape:
        return [op.tensor(0, x.dtype)] * 3
    window = _window(weight, stride, padding, dilation, groups)
    image, result = map(ir.widen, (gradient, x) if transposed else (x, gradient))
    of_bias = ir.sum(gradient, [0, *range(2, gradient.rank)])
    of_weight = ir.weight_gradient(image, result, window, groups)
    # This comes last, so that it can share a kernel with what uses it.
    of_input = _convolve(gradient, weight, window, groups, not transposed, x.shape)
    return [of_input, of_weight, of_bias]
