"""Functions of traced arrays."""

from collections.abc import Callable, Sequence
from typing import Any

from ingot._core import nn as core
from ingot._options import for_compile
from ingot.nn._array import Array, apply, handle_of
from ingot.nn._shape import Axis, Shape, SizeLike, dims_of, to_core


def weight(name: str, shape: Shape) -> Array:
    """Its value comes from a store, under this name."""
    return Array(core.weight(name, shape.handle))


def constant(elements: Any) -> Array:
    return Array(handle_of(elements))


def arange(size: SizeLike, tag: str = "", *, first: SizeLike = 0) -> Array:
    return Array(core.range(dims_of((), {tag: size})[0], to_core(first)))


def _scalar_function(name: str) -> Callable[..., Array]:
    return lambda *operands: apply(name, *operands)


exp, log, sqrt, tanh, erf = map(_scalar_function, ("exp", "log", "sqrt", "tanh", "erf"))
sin, cos, floor = map(_scalar_function, ("sin", "cos", "floor"))
minimum, maximum, where = map(_scalar_function, ("min", "max", "select"))


def relu(x: Array) -> Array:
    return maximum(x, 0)


def sigmoid(x: Array) -> Array:
    return Array(core.sigmoid(handle_of(x)))


def silu(x: Array) -> Array:
    return Array(core.silu(handle_of(x)))


def gelu(x: Array, by_tanh: bool = False) -> Array:
    return Array(core.gelu(handle_of(x), by_tanh))


def softmax(x: Array, axis: Axis = -1) -> Array:
    return Array(core.softmax(handle_of(x), axis))


def log_softmax(x: Array, axis: Axis = -1) -> Array:
    return Array(core.log_softmax(handle_of(x), axis))


def concat(parts: Sequence[Array], axis: Axis) -> Array:
    return Array(core.concat([*map(handle_of, parts)], axis))


def attention(
    queries: Array,
    keys: Array,
    values: Array,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    mask: Array | None = None,
) -> Array:
    """The axes are "s" along the sequence, "h" for the heads, "hd" within one, and any others.

    Causal queries are the last positions of the keys. A mask says which keys a query sees, or what
    to add to their scores; its keys' axis is "k".
    """
    operands = map(handle_of, (queries, keys, values))
    return Array(core.attention(*operands, is_causal, scale, handle_of(mask)))


def append(cache: Array, position: SizeLike, values: Array) -> Array:
    """Writes into an argument in place, from `position` on along "s". Gives all up to their end."""
    return Array(core.append(handle_of(cache), to_core(position), handle_of(values)))


def sample(logits: Array, uniform: Array, temperature: float = 1, top: int = 0) -> Array:
    """Draws a position along the last axis, among the `top` largest if that isn't 0.

    `uniform` is a random number from 0 to 1. A temperature of 0 takes the largest.
    """
    return Array(core.sample(handle_of(logits), handle_of(uniform), temperature, top))


def call(operator: object, /, *inputs: Any, **attributes: Any) -> Any:
    """Calls a custom operator, or a kernel without the buffers that it writes, which it returns."""
    handles = core.call(for_compile([operator])[0], [*map(handle_of, inputs)], attributes)
    return Array(handles[0]) if len(handles) == 1 else tuple(map(Array, handles))
