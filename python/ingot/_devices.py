"""Targets to compile for, and tensors on devices."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ingot import _core
from ingot._errors import UserError

_DEVICES = ("auto", "cpu", "gpu", "cuda", "opencl", "micro")


class Target(str):
    """A target's name, which is checked."""

    def __new__(cls, name: str = "host") -> "Target":
        _core.check_target(name)
        return super().__new__(cls, name)


def device_count(kind: str = "cpu") -> int:
    """How many devices of a kind Ingot can compile for and run on."""
    if kind not in _DEVICES:
        raise UserError(f"unknown device {kind!r}; the devices are {', '.join(_DEVICES)}")
    if kind == "gpu":
        # OpenCL would count NVIDIA's again.
        return device_count("cuda") or sum(_core.devices_are_gpus("opencl"))
    return 0 if kind == "micro" else len(_core.devices_are_gpus(kind))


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


def tensor(array: ArrayLike, device: str = "cpu") -> Tensor | _core.CudaTensor:
    """Copies an array to a device, such as "cuda" or "cuda:1". Code for OpenCL takes its tensors on
    the CPU."""
    numbered = re.fullmatch(r"cuda:([0-9]{1,9})", device)
    kind = "cuda" if numbered else device
    if device_count(kind) == 0:
        raise UserError(f"this machine has no {device!r} device; use 'cpu'")
    copy = np.array(array, order="C")
    if kind in ("auto", "gpu", "cuda") and device_count("cuda") > 0:
        return _core.to_cuda(copy, int(numbered[1]) if numbered else None)
    return Tensor(copy)
