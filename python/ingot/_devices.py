"""Targets to compile for, and tensors on devices."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ingot import _core
from ingot._errors import UserError

_DEVICES = ("auto", "cpu", "gpu", "cuda", "opencl", "micro")
_DLPACK_CUDA = 2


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


@contextlib.contextmanager
def on_device(device: object) -> Iterator[str]:
    """Gives the kind of a device that is present, and makes it current if it is as "cuda:1"."""
    name = str(device)
    if numbered := re.fullmatch(r"cuda:([0-9]{1,9})", name):
        with _core.cuda_device(int(numbered[1])):
            yield "cuda"
        return
    if name not in _DEVICES:
        raise UserError(f"unknown device {name!r}; use cpu, cuda, cuda:N, opencl or auto")
    if name == "gpu" and device_count("gpu"):
        name = "cuda" if device_count("cuda") else "opencl"
    if name in ("gpu", "micro"):
        raise UserError(f"this machine has no {name!r} device; use 'cpu'")
    if problem := _core.why_no_device(name):
        raise UserError(problem)
    yield name


def tensor(array: ArrayLike, device: object = "cpu") -> Tensor | _core.CudaTensor:
    """Copies an array to a device, such as "cuda" or "cuda:1". Code for OpenCL takes its tensors on
    the CPU."""
    with on_device(device) as kind:
        is_on_cuda = getattr(array, "__dlpack_device__", lambda: [None])()[0] == _DLPACK_CUDA
        copy = _core.from_cuda(array) if is_on_cuda else np.array(array, order="C")
        if kind == "cuda" or (kind == "auto" and device_count("cuda") > 0):
            return _core.to_cuda(copy)
    return Tensor(copy)
