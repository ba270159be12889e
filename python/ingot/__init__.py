"""Ingot compiles a trained model into one native library that needs nothing else to run."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ingot import _core, custom, nn
from ingot._core import CudaTensor, Function, Module, cuda_stream, set_seed
from ingot._devices import Target, Tensor, device_count, tensor
from ingot._errors import Error, InternalError, UserError
from ingot._executable import Executable, build, compile, load_module
from ingot._kernel import Kernel, kernel, module
from ingot._kernel_language import Buffer, alloc_buffer, grid, parallel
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
    "Buffer",
    "CudaTensor",
    "Error",
    "Executable",
    "ExecutionMode",
    "ExecutionOrder",
    "Function",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InternalError",
    "Kernel",
    "ModelMetadata",
    "Module",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "Target",
    "Tensor",
    "TensorInfo",
    "UserError",
    "__version__",
    "alloc_buffer",
    "build",
    "compile",
    "cuda_stream",
    "custom",
    "device_count",
    "get_available_providers",
    "get_device",
    "grid",
    "kernel",
    "load_module",
    "module",
    "nn",
    "parallel",
    "set_default_logger_severity",
    "set_seed",
    "tensor",
]

if TYPE_CHECKING:
    from ingot import generate as generate
    from ingot import jax as jax
    from ingot import onnx_backend as onnx_backend
    from ingot import onnxruntime as onnxruntime
    from ingot import testing as testing
    from ingot import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        # These need other packages, so each is imported on its first use.
        if name in ("generate", "jax", "onnx_backend", "onnxruntime", "testing", "torch"):
            return importlib.import_module(f"ingot.{name}")
        raise AttributeError(f"module 'ingot' has no attribute {name!r}")
