from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from ingot._core import nn as core
from ingot._errors import UserError
from ingot.nn._array import Array
from ingot.nn._shape import as_numpy


class WeightStore:
    """Tensors by name, or those of them under a prefix.

    It maps a safetensors file, the shards that an index names, or a folder that has either. It also
    takes an .npz, or copies a mapping such as a PyTorch `state_dict()`.
    """

    def __init__(self, source: Weights | None = None) -> None:
        if isinstance(source, WeightStore):
            self.handle: Any = source.handle
        elif isinstance(source, str | os.PathLike):
            self.handle = core.WeightStore(source)
        elif source is None or isinstance(source, Mapping):
            self.handle = core.WeightStore({k: as_numpy(x) for k, x in (source or {}).items()})
        else:
            raise UserError(f"weights are a store, a path or a mapping, and not {source!r}")

    def __getitem__(self, name: str | int) -> WeightStore:
        """What lies under `name` and a dot."""
        inner = WeightStore(self)
        inner.handle = self.handle.under(str(name))
        return inner

    def __contains__(self, name: str) -> bool:
        """Whether it is the name of a tensor, or a prefix of some."""
        return bool(self.handle.contains(name))

    def __iter__(self) -> Iterator[WeightStore]:
        """What lies under 0, 1, 2 and so on."""
        return (self[i] for i in range(self.handle.count()))

    def names(self) -> list[str]:
        return list(self.handle.names())

    def tensor(self, name: str) -> NDArray[Any]:
        """Its elements, which can't be written."""
        array: NDArray[Any] = self.handle.tensor(name)
        array.flags.writeable = False
        return array

    def weight(self, name: str, *tags: str) -> Array:
        """A weight with that tensor's name and shape, and nothing of its elements."""
        return Array(self.handle.weight(name, tags or ["..."]))

    def weight_if_any(self, name: str) -> Array | None:
        return self.weight(name) if name in self else None


Weights = WeightStore | str | os.PathLike[str] | Mapping[str, Any]
