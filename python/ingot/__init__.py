"""Ingot compiles a trained model into one native library that needs nothing else to run."""

import importlib
import os
import sys
from typing import TYPE_CHECKING

from ingot import _core

__version__ = _core.version

_core.look_for_nvrtc_in(
    [x for x in sys.path if isinstance(x, str) and os.path.isdir(os.path.join(x, "nvidia"))]
)

if TYPE_CHECKING:
    from ingot import generate as generate
    from ingot import jax as jax
    from ingot import onnx_backend as onnx_backend
    from ingot import onnxruntime as onnxruntime
    from ingot import testing as testing
    from ingot import torch as torch
    from ingot._api import *  # noqa: F403
else:
    _PACKAGES = (
        "custom",
        "generate",
        "jax",
        "nn",
        "onnx_backend",
        "onnxruntime",
        "testing",
        "torch",
    )

    def __getattr__(name: str) -> object:
        # Each part is imported on its first use. Some need other packages, and a language model
        # gives its first token sooner without NumPy.
        if name in _PACKAGES:
            return importlib.import_module(f"ingot.{name}")
        if name == "__all__" or not name.startswith("_"):
            api = importlib.import_module("ingot._api")
            globals().update({x: getattr(api, x) for x in api.__all__}, __all__=api.__all__)
        if name not in globals():
            raise AttributeError(f"module 'ingot' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})
