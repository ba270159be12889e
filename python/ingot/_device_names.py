"""What the name of a device stands for on this machine."""

import contextlib
import re
from collections.abc import Iterator

from ingot import _core
from ingot._errors import UserError

_DEVICES = ("auto", "cpu", "gpu", "cuda", "opencl", "micro")


def device_count(kind: str = "cpu") -> int:
    """How many devices of a kind Ingot can compile for and run on."""
    if kind not in _DEVICES:
        raise UserError(f"unknown device {kind!r}; the devices are {', '.join(_DEVICES)}")
    if kind == "gpu":
        # OpenCL would count NVIDIA's again.
        return device_count("cuda") or sum(_core.devices_are_gpus("opencl"))
    return 0 if kind == "micro" else len(_core.devices_are_gpus(kind))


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
