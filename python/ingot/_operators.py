"""Operators from libraries, and the list of those that are loaded."""

import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from ingot import _core
from ingot._dtypes import as_dtype
from ingot._errors import UserError

# By the real path of their library. Readers take a copy, and writers the lock.
loaded: dict[str, list["Operator"]] = {}
lock = threading.Lock()


class Operator:
    """Takes its inputs in order and its attributes by name. Gives one output, or a tuple.

    With PyTorch's tensors it is an operator of PyTorch's, and runs on their device.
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
        tensors = [x for x in inputs if isinstance(x, torch.Tensor)] if torch else []
        if tensors and out is None:
            from ingot.torch._library import call_registered, registered_name

            return call_registered(registered_name(self), *inputs, **attributes)
        if torch and tensors:
            if any(x.is_cuda for x in tensors):
                raise UserError(f"operator '{self.name}': on a GPU, `out` is not supported")
            if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
                raise UserError(
                    f"operator '{self.name}': no gradient can pass through `out`; "
                    "leave it out, or detach the inputs"
                )
            inputs = tuple(x.detach() if isinstance(x, torch.Tensor) else x for x in inputs)
        given = None if out is None else list(out) if isinstance(out, Sequence) else [out]
        outputs = self._run(list(inputs), attributes, given)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run_on_tensors(
        self, torch: Any, inputs: list[Any], attributes: dict[str, Any]
    ) -> list[Any]:
        """What PyTorch's dispatcher calls, once it has dealt with gradients and tracing."""
        if len({x.device for x in inputs}) > 1:
            raise UserError(f"operator '{self.name}': all inputs must be on one device")
        if inputs[0].is_cuda:
            return self._call_on_cuda(torch, inputs, attributes)
        arrays = self._run([x.detach() for x in inputs], attributes, None)
        return [as_torch(torch, array) for array in arrays]

    def _run(
        self, inputs: list[Any], attributes: dict[str, Any], out: list[Any] | None
    ) -> list[Any]:
        return self.core.call(inputs, attributes, out)

    def _call_on_cuda(self, torch: Any, inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
        dense = [x.contiguous() for x in inputs]
        device = dense[0].device
        outputs = []

        def allocate(dtype: np.dtype[Any], shape: list[int]) -> int:
            outputs.append(torch.empty(shape, dtype=getattr(torch, dtype.name), device=device))
            return int(outputs[-1].data_ptr())

        described = [
            (x.data_ptr(), as_dtype(str(x.dtype).removeprefix("torch.")), list(x.shape))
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
