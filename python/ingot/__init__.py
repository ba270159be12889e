"""Ingot compiles a trained model into one native library that needs nothing else to run."""

from ingot import _core
from ingot._core import Function, Module
from ingot._errors import Error, InternalError, UserError
from ingot._executable import Executable, compile, load_module
from ingot._tensor_info import TensorInfo

__version__ = _core.version

__all__ = [
    "Error",
    "Executable",
    "Function",
    "InternalError",
    "Module",
    "TensorInfo",
    "UserError",
    "__version__",
    "compile",
    "load_module",
]
