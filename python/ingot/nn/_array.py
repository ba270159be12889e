"""Arrays that stand for values while a function is traced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ingot._core import nn as core
from ingot._dtypes import as_dtype
from ingot._errors import UserError
from ingot.nn._shape import Axis, Shape, Size, SizeLike, as_numpy, dims_of, from_core, to_core

Axes = Axis | Sequence[Axis] | None


def handle_of(x: Any) -> Any:
    """None stays none, and other tensors become constants."""
    if x is None:
        return core.Array()
    if isinstance(x, Size):
        return core.reshape(core.range(core.Dim("", 1), x.handle), [])
    return x.handle if isinstance(x, Array) else core.constant(as_numpy(x))


def apply(operation: str, *operands: Any) -> Array:
    """A scalar operation by its name. A number takes the type of the other operands."""
    given = [x.item() if isinstance(x, np.generic) else x for x in operands]
    # With no array among its values, `where` would give integers for True and False.
    is_logical = operation == "select" and all(isinstance(x, bool) for x in given[1:])
    handles = [
        x + 0 if isinstance(x, int | float) and not is_logical else handle_of(x) for x in given
    ]
    return Array(core.apply(operation, handles))


def _operator(name: str, *, swapped: bool = False) -> Callable[[Array, Any], Array]:
    return lambda a, b: apply(name, b, a) if swapped else apply(name, a, b)


def _reduction(fold: Any) -> Callable[..., Array]:
    def reduce(self: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
        axes = range(self.ndim) if axis is None else _listed(axis)
        # A fold of no axes still gives the fold's type.
        result = fold(self.handle, list(axes)) if axes else fold(self[..., None].handle, [-1])
        if keepdims:
            gone = [self.shape.handle.position(x) for x in axes]
            dims = enumerate(self.shape.handle.dims())
            result = core.reshape(result, [core.Dim(x.tag, 1) if i in gone else x for i, x in dims])
        return Array(result)

    return reduce


def _listed(axes: Axis | Sequence[Axis]) -> list[Axis]:
    return [axes] if isinstance(axes, Axis) else list(axes)


class Array:
    """An axis is a tag or a position.

    Operands whose axes all have tags are lined up by those, and others from the right, as in NumPy.
    """

    __array_ufunc__ = None  # NumPy's operators then defer to these.

    def __init__(self, handle: Any) -> None:
        self.handle = handle

    @property
    def shape(self) -> Shape:
        return Shape.from_core(self.handle.shape())

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.shape.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Array:
        return self.transpose()

    def tagged(self, *tags: str) -> Array:
        """One tag for each axis. "..." stands for any number of axes, which keep theirs."""
        return Array(self.handle.tagged(tags))

    def rename(self, **tags: str) -> Array:
        by_position = {self.shape.handle.position(old): new for old, new in tags.items()}
        return self.tagged(*(by_position.get(i, x) for i, x in enumerate(self.shape.tags)))

    def astype(self, dtype: DTypeLike) -> Array:
        return Array(core.cast(self.handle, as_dtype(dtype)))

    def to_size(self) -> int | Size:
        """Of an integer with one element, which must not be negative."""
        return from_core(core.to_size(self.handle))

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", swapped=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swapped=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")

    def __eq__(self, other: object) -> Array:  # type: ignore[override]
        return apply("equal", self, other)

    def __ne__(self, other: object) -> Array:  # type: ignore[override]
        return apply("not_equal", self, other)

    __hash__ = object.__hash__

    def __truediv__(self, other: Any) -> Array:
        return apply("div", _real(self), _real(other))

    def __rtruediv__(self, other: Any) -> Array:
        return apply("div", _real(other), _real(self))

    def __mod__(self, other: Any) -> Array:
        rest = apply("fmod", self, other)
        return apply("select", _signs_differ(rest, other), rest + other, rest)

    def __floordiv__(self, other: Any) -> Array:
        rest = apply("fmod", self, other)
        whole = apply("div", self - rest, other)
        if _is_whole(whole):
            return apply("select", _signs_differ(rest, other), whole - 1, whole)
        whole = apply("round", whole) - _signs_differ(rest, other).astype(whole.dtype)
        return apply("select", other == 0, apply("div", self, other), whole)

    def __neg__(self) -> Array:
        return apply("neg", self)

    def __invert__(self) -> Array:
        return apply("not", self)

    def __abs__(self) -> Array:
        return apply("abs", self)

    def __matmul__(self, other: Any) -> Array:
        return Array(core.matmul(self.handle, handle_of(other)))

    def __rmatmul__(self, other: Any) -> Array:
        return Array(handle_of(other)) @ self

    def dot(self, other: Array, summed: str | Sequence[str]) -> Array:
        """Sums over the axes with these tags, and matches the others that both have."""
        return Array(core.dot(self.handle, handle_of(other), _listed(summed)))

    sum, mean = _reduction(core.sum), _reduction(core.mean)
    max, min = _reduction(core.max), _reduction(core.min)

    def argmax(self, axis: Axis) -> Array:
        return Array(core.argmax(self.handle, axis))

    def cumsum(self, axis: Axis) -> Array:
        return Array(core.cumsum(self.handle, axis))

    def top_positions(self, axis: Axis, count: SizeLike) -> Array:
        """Of the largest, the largest first."""
        return Array(core.top_positions(self.handle, axis, to_core(count)))

    def transpose(self, *order: Axis | Sequence[Axis]) -> Array:
        axes = [axis for x in order for axis in _listed(x)] or [*reversed(range(self.ndim))]
        return Array(core.transpose(self.handle, axes))

    def reshape(self, /, *sizes: Any, **tagged: SizeLike) -> Array:
        """One size may be -1, for what is left."""
        return Array(core.reshape(self.handle, dims_of(sizes, tagged)))

    def split(self, axis: Axis, /, **parts: SizeLike) -> Array:
        """As in `x.split("d", h=-1, hd=64)`."""
        return Array(core.split(self.handle, axis, dims_of((), parts)))

    def merge(self, /, **merged: Sequence[Axis]) -> Array:
        """As in `x.merge(d=("h", "hd"))`. It stands where the first of them stood."""
        handle = self.handle
        for tag, axes in merged.items():
            handle = core.merge(handle, _listed(axes), tag)
        return Array(handle)

    def broadcast(self, /, *sizes: Any, **tagged: SizeLike) -> Array:
        return Array(core.broadcast(self.handle, dims_of(sizes, tagged)))

    def slice(self, axis: Axis, first: SizeLike, count: SizeLike, step: int = 1) -> Array:
        return Array(core.slice(self.handle, axis, to_core(first), to_core(count), step))

    def take(self, axis: Axis, positions: Any) -> Array:
        """The axes of `positions` replace `axis`. A position outside it is an error."""
        return Array(core.take(self.handle, axis, handle_of(positions)))

    def shard(self, axis: Axis) -> Array:
        """The same, but each process of the compile's mesh is to hold an equal part of the axis."""
        return Array(core.shard(self.handle, axis))

    def update(self, axis: Axis, first: SizeLike, values: Array) -> Array:
        """This array, with `values` from `first` on along the axis."""
        return Array(core.update(self.handle, axis, to_core(first), handle_of(values)))

    def assign(self, value: Array) -> Array:
        """Makes each call leave `value` in the caller's memory for this argument."""
        return Array(core.assign(self.handle, handle_of(value)))

    def __getitem__(self, key: Any) -> Array:
        """As in NumPy, but an array of positions comes with no other such, and none is negative."""
        entries = list(key) if isinstance(key, tuple) else [key]
        used = sum(x is not None and x is not ... for x in entries)
        result, axis = self, 0
        for entry in entries:
            dims = result.shape.handle.dims()
            if entry is ...:
                axis += self.ndim - used
            elif entry is None:
                result = Array(
                    core.reshape(result.handle, [*dims[:axis], core.Dim("", 1), *dims[axis:]])
                )
                axis += 1
            elif isinstance(entry, slice):
                result = result.slice(axis, *_span(entry, result.shape[axis]))
                axis += 1
            elif isinstance(entry, int | np.integer | Size):
                one = result.slice(axis, _from_start(entry, result.shape[axis]), 1)
                result = Array(core.reshape(one.handle, dims[:axis] + dims[axis + 1 :]))
            elif any(x is not entry and x is not ... and not isinstance(x, slice) for x in entries):
                raise UserError("beside an array of positions, an index takes only slices")
            else:
                result = result.take(axis, entry)
                axis += result.ndim - len(dims) + 1
        return result

    def __iter__(self) -> Any:
        return (self[i] for i in range(self.shape[0]))

    def __bool__(self) -> bool:
        raise UserError("a traced array has no value yet to branch on; use ingot.nn.where")

    def __array__(self, *_: object, **__: object) -> Any:
        raise UserError("a traced array has no elements yet; use ingot.nn's functions on it")

    def __repr__(self) -> str:
        return f"<ingot.nn.Array {self.shape}>"


def _is_whole(x: Array) -> bool:
    # The integers of ml_dtypes have no kind of their own.
    return x.dtype.name.startswith(("bool", "int", "uint"))


def _real(x: Any) -> Any:
    return x.astype(np.float32) if isinstance(x, Array) and _is_whole(x) else x


def _signs_differ(rest: Array, divisor: Any) -> Array:
    """Where a quotient that was rounded toward zero lies above the true one."""
    return apply("and", rest != 0, (rest < 0) != (divisor < 0))


def _from_start(position: Any, size: Any) -> Any:
    return position if isinstance(position, Size) or position >= 0 else size + position


def _span(part: slice, size: int | Size) -> tuple[Any, Any, int]:
    """Its first position, count and step. Where sizes vary, it must lie inside the axis."""
    if not any(isinstance(x, Size) for x in (part.start, part.stop, size)):
        positions = range(size)[part]  # type: ignore[arg-type]
        return positions.start if positions else 0, len(positions), positions.step
    step = part.step or 1
    ends = (0, size) if step > 0 else (size - 1, -1)
    first, stop = (
        end if x is None else _from_start(x, size)
        for x, end in zip((part.start, part.stop), ends, strict=True)
    )
    return first, ((stop - first) * (step // abs(step)) + abs(step) - 1) // abs(step), step
