"""The usual layers, with their weights in PyTorch's layouts and under its names."""

from collections.abc import Sequence

from ingot._core import nn as core
from ingot.nn._array import Array, handle_of
from ingot.nn._weights import WeightStore


class _Weighted:
    """Takes its weights from a store, or as arrays."""

    def __init__(self, weight: WeightStore | Array, bias: Array | None = None) -> None:
        if isinstance(weight, WeightStore):
            bias, weight = weight.weight_if_any("bias"), weight.weight("weight")
        self.weight, self.bias = weight, bias

    def _operands(self, x: Array) -> list[object]:
        return [handle_of(y) for y in (x, self.weight, self.bias)]


class Linear(_Weighted):
    """On the last axis, which keeps its tag. The weight is [outputs, inputs]."""

    def __call__(self, x: Array) -> Array:
        return Array(core.linear(*self._operands(x)))


class Embedding(_Weighted):
    """Adds the axis "d"."""

    def __call__(self, tokens: Array) -> Array:
        return Array(handle_of(self.weight)).tagged("...", "d").take(0, tokens)


class Convolution(_Weighted):
    """Of [batch, channels, spatial...], by a weight [outputs, channels / groups, window...]."""

    def __init__(
        self,
        weight: WeightStore | Array,
        bias: Array | None = None,
        *,
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
    ) -> None:
        super().__init__(weight, bias)
        self.sliding = [[x] if isinstance(x, int) else [*x] for x in (stride, padding, dilation)]
        self.groups = groups

    def __call__(self, x: Array) -> Array:
        return Array(core.convolution(*self._operands(x), self.sliding, self.groups))


class LayerNorm(_Weighted):
    def __init__(
        self, weight: WeightStore | Array, bias: Array | None = None, *, epsilon: float = 1e-5
    ) -> None:
        super().__init__(weight, bias)
        self.epsilon = epsilon

    def __call__(self, x: Array) -> Array:
        return Array(core.layer_norm(*self._operands(x), self.epsilon))


class RmsNorm(_Weighted):
    def __init__(self, weight: WeightStore | Array, *, epsilon: float = 1e-6) -> None:
        super().__init__(weight)
        self.epsilon = epsilon

    def __call__(self, x: Array) -> Array:
        return Array(core.rms_norm(handle_of(x), handle_of(self.weight), self.epsilon))


class Rotary:
    """Turns pairs along the last axis, which are half of it apart or else neighbours."""

    def __init__(self, size: int, base: float = 10000, *, interleaved: bool = False) -> None:
        self.frequencies = Array(core.rotary_frequencies(size, base))
        self.interleaved = interleaved

    def __call__(self, x: Array, positions: Array) -> Array:
        operands = map(handle_of, (x, positions, self.frequencies))
        return Array(core.rotary(*operands, self.interleaved))
