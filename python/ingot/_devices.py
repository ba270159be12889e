"""Targets to compile for, and tensors on devices."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ingot import _core
from ingot._device_names import device_count, on_device

_DLPACK_CUDA = 2


class Target(str):
    """A target's name, which is checked."""

    def __new__(cls, name: str = "host") -> "Target":
        _core.check_target(name)
        return super().__new__(cls, name)


class Tensor:
    """Elements on the CPU, which kernels and models take as they take arrays."""

    device = "cpu"

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array
        self.shape, self.dtype = array.shape, array.dtype

    def numpy(self) -> NDArray[Any]:
        """A copy of the elements."""
        return self._array.copy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __repr__(self) -> str:
        return f"ingot.tensor({self._array!r})"


def tensor(array: ArrayLike, device: object = "cpu") -> Tensor | _core.CudaTensor:
    """Copies an array to a device, such as "cuda" or "cuda:1". Code for OpenCL takes its tensors on
    the CPU."""
    with on_device(device) as kind:
        is_on_cuda = getattr(array, "__dlpack_device__", lambda: [None])()[0] == _DLPACK_CUDA
        copy = _core.from_cuda(array) if is_on_cuda else np.array(array, order="C")
        if kind == "cuda" or (kind == "auto" and device_count("cuda") > 0):
            return _core.to_cuda(copy)
    return Tensor(copy)
