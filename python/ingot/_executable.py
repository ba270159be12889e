from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import (
    TYPE_CHECKING,
    Protocol,
    SupportsIndex,
    TypedDict,
    Unpack,
    cast,
    runtime_checkable,
)

from ingot import _core
from ingot._errors import UserError
from ingot._kernel import Kernel, kernels_in
from ingot._operators import for_compile

if TYPE_CHECKING:
    from ingot._core import _Array, _Path


@runtime_checkable
class _ModelProto(Protocol):
    """What Ingot uses of `onnx.ModelProto`, so that it needn't depend on that package."""

    def SerializeToString(self) -> bytes: ...


Model = str | os.PathLike[str] | bytes | bytearray | memoryview | _ModelProto
Source = Model | Kernel | type | Sequence[Kernel | type]


def as_path_or_bytes(model: Model) -> _Path | bytes:
    if isinstance(model, _ModelProto):
        return model.SerializeToString()
    if isinstance(model, str) and "func.func" in model and "{" in model:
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

    def __getitem__(self, name: str, /) -> _core.Function:
        """A function of the module that `jit` returns."""
        return self.jit()[name]

    def export_library(
        self, path: _Path, *, workspace_dir: _Path | None = None, name: str | None = None
    ) -> None:
        """Writes the shared library, and its C header beside it.

        The library exports `ingot_<name>`, where the name is by default the file's stem.
        `workspace_dir` keeps the intermediate files. For the target "c", a path that ends in .c
        gets the source.
        """
        self.mod.export_library(path, name or "", workspace_dir)


class _Options(TypedDict, total=False):
    input_shapes: Mapping[str, Sequence[SupportsIndex | str]] | None
    constants: Mapping[str, _Array] | None
    disabled_passes: Iterable[str]
    dump_to: _Path | None
    tune: float
    ops: Iterable[object]


def compile(model: Source, target: str = "host", **options: Unpack[_Options]) -> Executable:
    """Takes what `build` takes, and gives that in an `Executable`."""
    return Executable(build(model, target, **options))


def build(
    model: Source,
    target: str = "host",
    *,
    input_shapes: Mapping[str, Sequence[SupportsIndex | str]] | None = None,
    constants: Mapping[str, _Array] | None = None,
    disabled_passes: Iterable[str] = (),
    dump_to: _Path | None = None,
    tune: float = 0,
    ops: Iterable[object] = (),
) -> _core.Compiled:
    """Compiles a model (a path, bytes, MLIR text or an `onnx.ModelProto`) or kernels (one, a list
    or a class).

    Args:
        target: "host", "x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64" or "c". Several, with
            commas between, give one artifact that picks the best when it is loaded.
        input_shapes: Replaces declared shapes. A string is a size that is chosen at run time.
        constants: Turns these inputs into constants.
        disabled_passes: Optional rewrites to leave out.
        dump_to: A folder that receives the program's text after each stage.
        tune: Seconds to spend on timing other schedules. The best are kept in the cache.
        ops: Kernels, operators and libraries' paths that the model's nodes may bind to, besides
            the operators that `ingot.custom` has loaded.
    """
    if kernels := kernels_in(model):
        if input_shapes or constants or disabled_passes or tune or ops:
            raise UserError("kernels take no options but `target` and `dump_to`")
        [(name, count)] = Counter(x.name for x in kernels).most_common(1)
        if count > 1:
            raise UserError(f"two kernels are named '{name}'")
        return _core.compile_kernels([x.definition for x in kernels], target, dump_to)
    passes = [disabled_passes] if isinstance(disabled_passes, str) else list(disabled_passes)
    shapes, fixed = dict(input_shapes or {}), dict(constants or {})
    source = as_path_or_bytes(cast(Model, model))
    return _core.compile(source, target, shapes, fixed, passes, dump_to, tune, for_compile(ops))


def load_module(path: _Path, *, threads: int | None = None) -> _core.Module:
    """Loads an artifact. It is code, so load only those you trust.

    By default it runs on all the CPUs that this process may use.
    """
    return _core.load_module(path, threads or 0)
