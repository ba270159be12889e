import os
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from ingot._tensor_info import TensorInfo

@type_check_only
class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...

_Array: TypeAlias = NDArray[Any] | np.generic | _SupportsDLPack
_Path: TypeAlias = str | os.PathLike[str]
# The last is ONNX's name for the type, with {} in place of that of the numbers.
_Declaration: TypeAlias = tuple[str, np.dtype[Any] | None, list[int | str | None] | None, str]

version: str
newest_onnx_opset: int
# The parts of ingot.nn, which gives them their types.
nn: Any
# The graph IR and its builder, for ingot.torch. python/bindings/ir has the details.
ir: Any
# The engine behind ingot.generate.
generate: Any

@final
class Calibration:
    layers: list[tuple[str, str]]
    held_back: int
    error: float
    speedup: float

class QuantizedWeight:
    """What quantisation did to one weight. The error is relative, and NaN if it is bound later."""

    node: str
    old_bytes: int
    new_bytes: int
    error: float

@final
class Function:
    """One function of a module."""

    def __call__(self, *inputs: _Array | float, out: Mapping[str, _Array] | None = None) -> Any:
        """Takes the inputs in order. Gives one array or a tuple of several; a kernel gives None."""
    def _with_binder(self, bind: Callable[..., tuple[Any, ...]], /) -> Function: ...
    @property
    def name(self) -> str: ...
    @property
    def inputs(self) -> tuple[TensorInfo, ...]: ...
    @property
    def outputs(self) -> tuple[TensorInfo, ...]: ...

@final
class Module:
    """A compiled model, loaded into this process. Threads may call it at once."""

    def run(
        self, inputs: Mapping[str, _Array], *, out: Mapping[str, _Array] | None = None
    ) -> dict[str, NDArray[Any]]:
        """Calls `main` with inputs by name. The outputs come in the model's order.

        It writes into the arrays that `out` gives for some of them.
        """
    def reset_state(self) -> None:
        """Makes a model with state, such as an LSTM's, as it was before its first call."""
    def set_seed(self, seed: int | None) -> None:
        """Starts a repeatable sequence of draws for this module. `None` undoes that."""
    def __getitem__(self, name: str, /) -> Function: ...
    @property
    def functions(self) -> tuple[str, ...]: ...
    @property
    def inputs(self) -> tuple[TensorInfo, ...]: ...
    @property
    def outputs(self) -> tuple[TensorInfo, ...]: ...
    @property
    def threads(self) -> int: ...
    @property
    def device(self) -> str: ...

@final
class CudaTensor:
    """Elements on a CUDA device."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    device: str
    def numpy(self) -> NDArray[Any]:
        """A copy of the elements."""
    def __array__(self, *arguments: Any, **options: Any) -> NDArray[Any]: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class cuda_device:
    """Makes a CUDA device this thread's current one, on which models are loaded."""

    def __init__(self, number: int, /) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

@final
class cuda_stream:
    """Sends this thread's calls to a stream of PyTorch's or CuPy's, or to a `cudaStream_t`."""

    def __init__(self, stream: object, /) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

@final
class Compiled:
    def jit(self, force_recompile: bool, /) -> Module: ...
    def load(self, threads: int, /) -> Module: ...
    def export_library(
        self,
        path: _Path,
        name: str,
        workspace_dir: _Path | None,
        external_weights: bool,
        max_flash: int | None,
        max_ram: int | None,
        output_format: str,
    ) -> None: ...

@final
class Session:
    def run(self, output_positions: list[int], inputs: dict[str, Any], /) -> list[Any]: ...
    @property
    def inputs(self) -> list[_Declaration]: ...
    @property
    def optional_inputs(self) -> list[_Declaration]: ...
    @property
    def outputs(self) -> list[_Declaration]: ...
    @property
    def compiled_outputs(self) -> tuple[TensorInfo, ...]:
        """Empty if the compile waits for the inputs."""
    @property
    def metadata(self) -> dict[str, Any]: ...

@final
class Operator:
    name: str
    identity: str
    inputs: list[str]
    outputs: list[str]
    # As a schema of PyTorch's names them, such as "float[]".
    attribute_types: dict[str, str]
    signature: str
    devices: list[str]
    def call(
        self, inputs: list[_Array], attributes: dict[str, Any], out: list[_Array] | None
    ) -> list[Any]: ...
    def call_on_cuda(
        self,
        inputs: list[tuple[int, np.dtype[Any], list[int]]],
        attributes: dict[str, Any],
        device: int,
        stream: int,
        allocate: Callable[[np.dtype[Any], list[int]], int],
        /,
    ) -> None: ...
    def infer(
        self,
        inputs: list[tuple[str, list[Any]]],
        attributes: dict[str, Any],
        extremes: dict[str, Any],
        /,
    ) -> list[tuple[str, list[Any]]]:
        """On types' names and sizes, which may be symbols with the operators of integers.

        `extremes` has the functions "min" and "max" for those.
        """

    def with_defaults(self, attributes: dict[str, Any], /) -> dict[str, Any]:
        """Checks the attributes, and gives all of them in order, as Python's own types."""

def load_operators(library: _Path, /) -> list[Operator]: ...
def kernel_operator(definition: str, /) -> Operator: ...
def check_kernel(definition: str, /) -> None: ...
def check_target(name: str, /) -> None: ...
def build_operators(name: str, *lists_folder_and_log: Any) -> _Path: ...
def compile_kernels(kernels: list[str], options: dict[str, Any]) -> Compiled: ...
def open_session(
    model: _Path | bytes, threads: int, operators: list[Operator], reproducible: bool
) -> Session: ...
def compile(model: _Path | bytes, options: dict[str, Any]) -> Compiled: ...
def load_module(artifact: _Path | bytes, threads: int, max_memory: int, /) -> Module: ...
def set_seed(seed: int | None) -> None:
    """Starts a repeatable sequence of draws for random operators that have no seed of their own.

    All modules and sessions share it. `None` goes back to the system's entropy.
    """

def to_cuda(array: _Array, /) -> CudaTensor: ...
def from_cuda(tensor: object, /) -> NDArray[Any]: ...
def why_no_device(kind: str, /) -> str: ...
def look_for_nvrtc_in(folders: list[str], /) -> None: ...
def devices_are_gpus(kind: str, /) -> list[bool]: ...
def onnx_operators() -> dict[str, str]: ...
def build_digest() -> str:
    """Changes with this build of Ingot, and with the CPU."""

def model_digest(path: _Path, /) -> str:
    """Changes with the model's file, and with its external data."""
