"""The names that have a meaning inside a kernel. Outside one, they do the same in plain Python."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ingot._errors import UserError
from ingot._kernels.sizes import MAX_SIZE, parse_size
from ingot._kernels.values import Unsupported, type_named

_MAX_RANK = 32


@dataclass(frozen=True)
class Buffer:
    """The annotation `Buffer[("n", "n + 1", 3), "float32"]`. A name has one value in a call."""

    shape: tuple[int | str, ...]
    dtype: np.dtype[Any]

    def __class_getitem__(cls, parameters: Any) -> "Buffer":
        if not isinstance(parameters, tuple) or len(parameters) != 2:
            raise UserError('give a Buffer a shape and a type, as in Buffer[("n", 3), "float32"]')
        sizes, dtype = parameters
        shape = tuple(sizes) if isinstance(sizes, tuple | list) else (sizes,)
        for size in shape:
            is_number = isinstance(size, int | np.integer) and 0 <= size <= MAX_SIZE
            if not is_number and not isinstance(size, str):
                raise UserError(
                    f"a Buffer's size is a name or a number from 0 to {MAX_SIZE}, or a text such "
                    f'as "n + 1", and not {size!r}'
                )
        if len(shape) > _MAX_RANK:
            raise UserError(f"a Buffer has at most {_MAX_RANK} axes")
        try:
            for text in (x for x in shape if isinstance(x, str)):
                parse_size(text)
            return cls(
                tuple(x if isinstance(x, str) else int(x) for x in shape), type_named(dtype).dtype
            )
        except Unsupported as problem:
            raise UserError(str(problem)) from None


def parallel(*bounds: int) -> range:
    """A `range` whose iterations may run on several threads. None may use what another writes."""
    return range(*bounds)


def grid(*sizes: int) -> Iterable[tuple[int, ...]]:
    """Nested loops, the first outermost: `for i, j in grid(n, m)`."""
    return itertools.product(*map(range, sizes))


def alloc_buffer(shape: int | Sequence[int], dtype: DTypeLike = "float32") -> NDArray[Any]:
    """A local buffer of zeros, whose shape depends only on the arguments' sizes."""
    return np.zeros(shape, dtype)
