"""The names at the top of the package."""

from ingot import custom, nn
from ingot._core import CudaTensor, Function, Module, cuda_device, cuda_stream, set_seed
from ingot._device_names import device_count
from ingot._devices import Target, Tensor, tensor
from ingot._errors import Error, InternalError, UserError
from ingot._executable import Executable, build, compile, load_module
from ingot._kernels.kernel import Kernel, kernel, module
from ingot._kernels.language import Buffer, alloc_buffer, grid, parallel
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
    "alloc_buffer",
    "build",
    "compile",
    "cuda_device",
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
