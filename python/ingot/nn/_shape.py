"""Shapes whose axes may have names."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ingot._core import nn as core
from ingot._dtypes import as_dtype
from ingot._errors import UserError

Axis = int | str


class Size:
    """One that is chosen at run time. Sizes that are known are plain integers."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle

    def __add__(self, other: SizeLike) -> int | Size:
        return from_core(self.handle + to_core(other))

    def __sub__(self, other: SizeLike) -> int | Size:
        return from_core(self.handle - to_core(other))

    def __rsub__(self, other: SizeLike) -> int | Size:
        return from_core(to_core(other) - self.handle)

    def __mul__(self, other: SizeLike) -> int | Size:
        return from_core(self.handle * to_core(other))

    def __floordiv__(self, other: SizeLike) -> int | Size:
        return from_core(self.handle // to_core(other))

    __radd__, __rmul__ = __add__, __mul__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size | str) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __repr__(self) -> str:
        return str(self.handle)


SizeLike = SupportsIndex | str | Size


def to_core(size: SizeLike) -> Any:
    if isinstance(size, Size):
        return size.handle
    if not isinstance(size, str | SupportsIndex):
        raise UserError(f"{size!r} is not a size; give an int, or a name for one that varies")
    return core.Size(size if isinstance(size, str) else operator.index(size))


def from_core(handle: Any) -> int | Size:
    fixed: int | None = handle.fixed()
    return Size(handle) if fixed is None else fixed


def dims_of(plain: Sequence[Any], tagged: Mapping[str, SizeLike]) -> list[Any]:
    """The plain sizes may also come as one sequence."""
    if len(plain) == 1 and isinstance(plain[0], Shape) and not tagged:
        return list(plain[0].handle.dims())
    if len(plain) == 1 and isinstance(plain[0], tuple | list):
        plain = plain[0]
    return [core.Dim(tag, to_core(x)) for tag, x in [*(("", x) for x in plain), *tagged.items()]]


class Shape:
    """A type and sizes, as in `Shape("float32", 2, 3)` or `Shape("int64", b=1, s="length")`.

    It is also the sequence of its sizes, which tags index too.
    """

    def __init__(self, dtype: DTypeLike, /, *sizes: Any, **tagged: SizeLike) -> None:
        self.handle = core.Shape(as_dtype(dtype), dims_of(sizes, tagged))

    @classmethod
    def from_core(cls, handle: Any) -> Shape:
        shape = cls.__new__(cls)
        shape.handle = handle
        return shape

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.handle.dtype()
        return dtype

    @property
    def tags(self) -> tuple[str, ...]:
        """With "" for an axis that has none."""
        return tuple(x.tag for x in self.handle.dims())

    def tagged(self, *tags: str) -> Shape:
        """One tag for each axis. "..." stands for any number of axes, which keep theirs."""
        return Shape.from_core(self.handle.tagged(tags))

    def __iter__(self) -> Iterator[int | Size]:
        return (from_core(x.size) for x in self.handle.dims())

    def __len__(self) -> int:
        return len(self.tags)

    def __getitem__(self, axis: Axis | slice) -> Any:
        return tuple(self)[axis if isinstance(axis, slice) else self.handle.position(axis)]

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other) if isinstance(other, Shape) else tuple(self) == other

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return str(self.handle)


def as_numpy(value: Any) -> NDArray[Any]:
    """The elements of any tensor, on any device. Python's floats are float32."""
    if hasattr(value, "detach"):
        # PyTorch's, by way of bytes, since it gives NumPy none of its narrow floats.
        dense = value.detach().cpu().resolve_conj().contiguous()
        raw = np.from_dlpack(dense.reshape(-1).view(dense.byte().dtype))
        return raw.view(as_dtype(str(dense.dtype).removeprefix("torch."))).reshape(dense.shape)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    array = np.asarray(value)
    return (
        array.astype(np.float32) if array.dtype == float and not hasattr(value, "dtype") else array
    )


def shape_of(value: Any) -> Shape:
    """Of a shape, a traced array, a tensor or a number."""
    shape = getattr(value, "shape", value)
    if isinstance(shape, Shape):
        return shape
    array = as_numpy(value)
    return Shape(array.dtype, array.shape)
