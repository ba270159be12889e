from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, SupportsIndex, runtime_checkable

from ingot import _core

if TYPE_CHECKING:
    from ingot._core import _Array, _Path


@runtime_checkable
class _ModelProto(Protocol):
    """What Ingot uses of `onnx.ModelProto`, so that it needn't depend on that package."""

    def SerializeToString(self) -> bytes: ...


Model = str | os.PathLike[str] | bytes | bytearray | memoryview | _ModelProto


def as_path_or_bytes(model: Model) -> _Path | bytes:
    if isinstance(model, _ModelProto):
        return model.SerializeToString()
    return bytes(model) if isinstance(model, bytearray | memoryview) else model


class Executable:
    """A compiled model, as `compile` returns it."""

    def __init__(self, compiled: _core.Compiled, /) -> None:
        self._compiled = compiled
        self._module: _core.Module | None = None

    def jit(self, force_recompile: bool = False) -> _core.Module:
        """Loads the model into this process: the same module each time, until `force_recompile`."""
        module = self._module
        if module is None or force_recompile:
            module = self._module = self._compiled.jit(bool(force_recompile))
        return module

    def __getitem__(self, name: str, /) -> _core.Function:
        """A function of the module that `jit` returns."""
        return self.jit()[name]

    def export_library(
        self, path: _Path, *, workspace_dir: _Path | None = None, name: str | None = None
    ) -> None:
        """Writes the shared library, and its C header beside it.

        The library exports `ingot_<name>`, where the name is by default the file's stem.
        `workspace_dir` keeps the intermediate files.
        """
        self._compiled.export_library(path, name or "", workspace_dir)


def compile(
    model: Model,
    target: str = "host",
    *,
    input_shapes: Mapping[str, Sequence[SupportsIndex | str]] | None = None,
    constants: Mapping[str, _Array] | None = None,
    disabled_passes: Iterable[str] = (),
    dump_to: _Path | None = None,
    tune: float = 0,
) -> Executable:
    """Compiles a model, given as a path, as bytes or as an `onnx.ModelProto`.

    Args:
        target: "host", "x86-64-v2", "x86-64-v3", "x86-64-v4" or "aarch64". Several, with commas
            between, give one artifact that picks the best when it is loaded.
        input_shapes: Replaces declared shapes. A string is a size that is chosen at run time.
        constants: Turns these inputs into constants.
        disabled_passes: Optional rewrites to leave out.
        dump_to: A folder that receives the program's text after each stage.
        tune: Seconds to spend on timing other schedules. The best are kept in the cache.
    """
    model = as_path_or_bytes(model)
    passes = [disabled_passes] if isinstance(disabled_passes, str) else list(disabled_passes)
    return Executable(
        _core.compile(
            model, target, dict(input_shapes or {}), dict(constants or {}), passes, dump_to, tune
        )
    )


def load_module(path: _Path, *, threads: int | None = None) -> _core.Module:
    """Loads an artifact. It is code, so load only those you trust.

    By default it runs on all the CPUs that this process may use.
    """
    return _core.load_module(path, threads or 0)
