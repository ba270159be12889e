from __future__ import annotations

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Protocol,
    Unpack,
    cast,
    runtime_checkable,
)

from ingot import _core
from ingot._errors import UserError
from ingot._kernels.kernel import Kernel, kernels_in
from ingot._kernels.tuning import checked_seconds, tuned_for_build
from ingot._options import Options, for_core
from ingot.nn._platform import Platform, Trace
from ingot.nn._weights import Weights

if TYPE_CHECKING:
    from ingot._core import _Path


@runtime_checkable
class _ModelProto(Protocol):
    """What Ingot uses of `onnx.ModelProto`, so that it needn't depend on that package."""

    def SerializeToString(self) -> bytes: ...


Model = str | os.PathLike[str] | bytes | bytearray | memoryview | _ModelProto


class _Exported(Protocol):
    """Stands for `jax.export.Exported`."""

    def mlir_module(self) -> str: ...


Source = Model | _Exported | Kernel | type | Sequence[Kernel | type] | Trace | Callable[..., object]


def as_path_or_bytes(model: Model) -> _Path | bytes:
    if isinstance(model, _ModelProto):
        return model.SerializeToString()
    if (
        isinstance(model, str)
        and any(f"{x}.func" in model for x in ("func", "util"))
        and "{" in model
    ):
        return model.encode()
    return bytes(model) if isinstance(model, bytearray | memoryview) else model


class Executable:
    """Wraps what `build` returned, as `mod`. It is linked and loaded when it is first needed."""

    def __init__(self, mod: _core.Compiled, /) -> None:
        if not isinstance(mod, _core.Compiled):
            raise UserError(f"an Executable takes what ingot.build returned, and not {mod!r}")
        self.mod = mod
        self._module: _core.Module | None = None

    def jit(self, force_recompile: bool = False) -> _core.Module:
        """Loads the model into this process: the same module each time, until `force_recompile`."""
        module = self._module
        if module is None or force_recompile:
            module = self._module = self.mod.jit(bool(force_recompile))
        return module

    def __reduce__(self) -> tuple[type[Executable], tuple[_core.Compiled]]:
        return type(self), (self.mod,)

    def __getitem__(self, name: str, /) -> _core.Function:
        """A function of the module that `jit` returns."""
        return self.jit()[name]

    def export_library(
        self,
        path: _Path,
        *,
        workspace_dir: _Path | None = None,
        name: str | None = None,
        external_weights: bool = False,
        max_flash: int | None = None,
        max_ram: int | None = None,
        output_format: str | None = None,
    ) -> None:
        """Writes the shared library, and its C header beside it.

        The library exports `ingot_<name>`, where the name is by default the file's stem.
        `workspace_dir` keeps the intermediate files. For the target "c", a path that ends in .c
        gets the source. `external_weights` go into a file beside it, which ends in .weights.
        For a microcontroller, a path that ends in .tar gets the archive for firmware, unless the
        model needs more bytes than `max_flash` or `max_ram`. The `output_format`s "cmake",
        "arduino" and "platformio" write it as a .zip of that tool's kind of library.
        """
        for limit in max_flash, max_ram:
            if limit is not None and not (isinstance(limit, int) and 0 <= limit < 2**64):
                raise UserError(f"max_flash and max_ram are counts of bytes, and not {limit!r}")
        self.mod.export_library(
            path,
            name or "",
            workspace_dir,
            external_weights,
            max_flash,
            max_ram,
            output_format or "",
        )


def compile(
    model: Source,
    target: str = "host",
    *,
    weights: Weights | None = None,
    **options: Unpack[Options],
) -> Executable:
    """Takes what `build` takes, and gives that in an `Executable`."""
    return Executable(build(model, target, weights=weights, **options))


def build(
    model: Source,
    target: str = "host",
    *,
    weights: Weights | None = None,
    **options: Unpack[Options],
) -> _core.Compiled:
    """Compiles a model (a path, bytes, MLIR text, an `onnx.ModelProto`, a `torch.export` program
    or a `jax.export.Exported`), kernels (one, a list or a class), or a function of `ingot.nn`'s
    arrays.

    Args:
        target: "host", "x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64", "c", "cuda", "opencl"
            or "auto". Several CPUs, with commas between, give one artifact that picks the best when
            it is loaded.
        weights: Those of a function, to bake in. Its arguments' shapes come from `input_shapes`
            or from its annotations.
    """
    if kernels := kernels_in(model):
        return _build_kernels(kernels, target, weights, options)
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        raise UserError("give torch.export.export(model, inputs), or use torch.compile's backend")
    if (jax_export := sys.modules.get("jax.export")) and isinstance(model, jax_export.Exported):
        from ingot.jax import text_of

        model = text_of(model).encode()
    export = sys.modules.get("torch.export")
    is_program = export is not None and isinstance(model, export.ExportedProgram)
    if isinstance(model, Trace) or (
        callable(model) and not (is_program or isinstance(model, type))
    ):
        if options.get("parameters"):
            raise UserError("`parameters` are for MLIR; give a traced function `weights`")
        shapes = options.pop("input_shapes", None) or {}
        if shapes and isinstance(model, Trace):
            raise UserError("a Trace has its shapes already; leave out `input_shapes`")
        trace = model if isinstance(model, Trace) else Trace.by_name(model, shapes)
        return Platform(target=target, **options).build(trace, weights)
    if weights is not None:
        raise UserError("`weights` are for a traced function; a model has its own")
    if is_program:
        from ingot.torch._export import compile_program

        return compile_program(model, for_core(target, options))
    return _core.compile(as_path_or_bytes(cast(Model, model)), for_core(target, options))


def _build_kernels(
    kernels: list[Kernel], target: str, weights: Weights | None, options: Options
) -> _core.Compiled:
    seconds = checked_seconds(options.pop("tune", None) or 0)
    shapes, on_tuned = options.pop("input_shapes", None) or {}, options.pop("on_tuned", None)
    given = for_core(target, options)
    taken = {"dump_to", "disabled_passes"}
    if weights is not None or any(x for name, x in options.items() if name not in taken):
        raise UserError(
            "kernels take no options but `target`, `disabled_passes`, `dump_to` and tuning's"
        )
    if shapes and not seconds:
        raise UserError("kernels compile for all sizes, and take `input_shapes` only to `tune`")
    [(name, count)] = Counter(x.name for x in kernels).most_common(1)
    if count > 1:
        raise UserError(f"two kernels are named '{name}'")

    def compile_trial(kernel: Kernel) -> _core.Function:
        compiled = _core.compile_kernels([kernel.definition], {**given, "dump_to": None})
        return compiled.jit(False)[kernel.name]

    if seconds:
        kernels = tuned_for_build(kernels, compile_trial, shapes, seconds)
    if seconds and on_tuned:
        for kernel in kernels:
            on_tuned(kernel)
    return _core.compile_kernels([x.definition for x in kernels], given)


def load_module(
    path: _Path, *, threads: int | None = None, max_memory: int | None = None
) -> _core.Module:
    """Loads an artifact. It is code, so load only those you trust.

    By default it runs on all the CPUs that this process may use. A call that needs more than
    `max_memory` bytes for its intermediate values, or for an output, is refused.
    """
    return _core.load_module(os.fsdecode(path), threads or 0, max_memory or 0)


def unpickle_module(
    library: bytes, threads: int, max_memory: int, weights: bytes = b""
) -> _core.Module:
    """Pickles name this function, so it keeps its name and takes their arguments."""
    if not weights:
        return _core.load_module(library, threads, max_memory)
    # An artifact maps external weights from its own folder, and they outlive their name.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.so").write_bytes(library)
        Path(folder, "model.weights").write_bytes(weights)
        return _core.load_module(Path(folder, "model.so"), threads, max_memory)
