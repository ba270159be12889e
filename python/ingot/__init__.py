"""Ingot compiles a trained model into one native library that needs nothing else to run."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ingot import _core
from ingot._core import Function, Module
from ingot._errors import Error, InternalError, UserError
from ingot._executable import Executable, compile, load_module
from ingot._session import InferenceSession, ModelMetadata, NodeArg
from ingot._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ingot._tensor_info import TensorInfo

__version__ = _core.version

__all__ = [
    "Error",
    "Executable",
    "ExecutionMode",
    "ExecutionOrder",
    "Function",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InternalError",
    "ModelMetadata",
    "Module",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "TensorInfo",
    "UserError",
    "__version__",
    "compile",
    "get_available_providers",
    "get_device",
    "load_module",
    "set_default_logger_severity",
]

if TYPE_CHECKING:
    from ingot import onnx_backend as onnx_backend
else:

    def __getattr__(name: str) -> ModuleType:
        # Only the backend needs the onnx package, so it is imported on its first use.
        if name == "onnx_backend":
            return importlib.import_module("ingot.onnx_backend")
        raise AttributeError(f"module 'ingot' has no attribute {name!r}")
