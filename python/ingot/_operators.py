"""Operators from libraries, and the list of those that are loaded."""

import os
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ingot import _core
from ingot._errors import UserError
from ingot._kernel import kernels_in

# By the real path of their library. Readers take a copy, and writers the lock.
loaded: dict[str, list["Operator"]] = {}
lock = threading.Lock()


class Operator:
    """Takes its inputs in order and its attributes by name. Gives one output, or a tuple.

    With PyTorch's tensors it gives those, and runs on their device.
    `out` takes the outputs' memory.
    """

    def __init__(self, core: _core.Operator) -> None:
        self.core = core
        self.name = self.__name__ = core.name

    @property
    def devices(self) -> tuple[str, ...]:
        return tuple(self.core.devices)

    def __call__(self, /, *inputs: Any, out: Any = None, **attributes: Any) -> Any:
        torch = sys.modules.get("torch")
        is_torch = [torch is not None and isinstance(x, torch.Tensor) for x in inputs]
        values = [x.detach() if flag else x for x, flag in zip(inputs, is_torch, strict=True)]
        if any(flag and x.is_cuda for x, flag in zip(inputs, is_torch, strict=True)):
            if out is not None or not all(is_torch) or len({x.device for x in values}) > 1:
                raise UserError(
                    f"operator '{self.name}': on a GPU, all inputs must be on one device, "
                    "and `out` is not supported"
                )
            outputs = self._call_on_cuda(torch, values, attributes)
        else:
            given = None if out is None else list(out) if isinstance(out, Sequence) else [out]
            outputs = self.core.call(values, attributes, given)
            if any(is_torch) and out is None:
                outputs = [as_torch(torch, array) for array in outputs]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _call_on_cuda(self, torch: Any, inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
        dense = [x.contiguous() for x in inputs]
        device = dense[0].device
        outputs = []

        def allocate(dtype: np.dtype[Any], shape: list[int]) -> int:
            outputs.append(torch.empty(shape, dtype=getattr(torch, dtype.name), device=device))
            return int(outputs[-1].data_ptr())

        described = [
            (x.data_ptr(), np.dtype(str(x.dtype).removeprefix("torch.")), list(x.shape))
            for x in dense
        ]
        with torch.cuda.device(device):
            self.core.call_on_cuda(
                described,
                attributes,
                device.index,
                torch.cuda.current_stream().cuda_stream,
                allocate,
            )
        return outputs

    def __repr__(self) -> str:
        return f"<ingot operator {self.core.signature}>"


def as_torch(torch: Any, array: Any) -> Any:
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    # By way of integers, since PyTorch doesn't know NumPy's narrow floats.
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def all_loaded() -> list[Operator]:
    return [operator for operators in list(loaded.values()) for operator in operators]


def for_compile(given: Iterable[Any] = ()) -> list[_core.Operator]:
    """Those that are given as kernels, operators or libraries' paths, and the other loaded ones."""
    operators: list[_core.Operator] = []
    for item in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if isinstance(item, str | os.PathLike):
            operators += _core.load_operators(item)
        elif isinstance(item, Operator):
            operators.append(item.core)
        elif kernels := kernels_in(item):
            operators += [_core.kernel_operator(x.definition) for x in kernels]
        else:
            raise UserError(
                f"`ops` takes kernels, operators and libraries' paths, and not {item!r}"
            )
    names = {x.name for x in operators}
    return operators + [x.core for x in all_loaded() if x.name not in names]
