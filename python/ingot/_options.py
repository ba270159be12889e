"""The options of a compile."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypedDict

from ingot import _core
from ingot._errors import UserError
from ingot._kernels.kernel import Kernel, kernels_in
from ingot._operators import Operator, all_loaded

if TYPE_CHECKING:
    from ingot._core import Calibration, QuantizedWeight, _Array, _Path
    from ingot.nn import Mesh, Shape


class Options(TypedDict, total=False):
    # Replaces declared shapes. A string is a size that is chosen at run time.
    input_shapes: Mapping[str, Sequence[SupportsIndex | str] | Shape] | None
    # Turns these inputs into constants.
    constants: Mapping[str, _Array] | None
    # The .irpa or safetensors files with the weights that MLIR names, by scope if it has those.
    parameters: _Path | Sequence[_Path] | Mapping[str, _Path | Sequence[_Path]] | None
    # Optional rewrites to leave out.
    disabled_passes: Iterable[str]
    # A folder that receives the program's text after each stage.
    dump_to: _Path | None
    # Seconds to spend on timing other schedules. The best are kept in the cache.
    tune: float
    # Receives each kernel that is compiled with `tune`. Its `schedule` says what was chosen.
    on_tuned: Callable[[Kernel], object] | None
    # Kernels, operators and libraries' paths that the model's nodes may bind to, besides the
    # operators that `ingot.custom` has loaded.
    ops: Iterable[object]
    # "int8" or "int4" stores large weights in so many bits.
    quantize: str | None
    on_quantized: Callable[[QuantizedWeight], object] | None
    # What a traced function shards is split among these processes.
    mesh: Mesh | None
    # Positions where the input of this name is 0 are not computed, and are zeros in the outputs.
    unpad: str | None
    # "bf16" multiplies in bfloat16 where the CPU does that faster.
    precision: str | None
    # Real inputs by name, each with one more leading axis or as a list, or a .npz file of those.
    calibrate: Mapping[str, _Array | Sequence[_Array]] | _Path | None
    # With samples, layers take the fastest types that keep the relative L2 error within this.
    max_error: float | None
    on_calibrated: Callable[[Calibration], object] | None
    # Results have the same bits on each target that takes this, and in any batch.
    reproducible: bool


def for_compile(given: Iterable[Any] = ()) -> list[_core.Operator]:
    """Those that are given as kernels, operators or libraries' paths, and the other loaded ones."""
    operators: list[_core.Operator] = []
    for item in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if isinstance(item, str | os.PathLike):
            operators += _core.load_operators(item)
        elif isinstance(item, Operator):
            operators.append(item.core)
        elif kernels := kernels_in(item):
            operators += [x.operator.core for x in kernels]
        else:
            raise UserError(
                f"`ops` takes kernels, operators and libraries' paths, and not {item!r}"
            )
    names = {x.name for x in operators}
    return operators + [x.core for x in all_loaded() if x.name not in names]


def _parameter_files(given: object) -> list[tuple[str, _Path]]:
    files: list[tuple[str, _Path]] = []
    for scope, paths in given.items() if isinstance(given, Mapping) else [("", given)]:
        for path in paths if isinstance(paths, list | tuple) else [paths]:
            if not isinstance(scope, str) or not isinstance(path, str | os.PathLike):
                raise UserError(
                    "`parameters` takes a path, a list of paths, or a dict of those by scope, as "
                    "in {'model': 'weights.irpa'}"
                )
            files.append((scope, path))
    return files


def for_core(target: str, options: Options) -> dict[str, Any]:
    if unknown := options.keys() - Options.__annotations__:
        raise TypeError(f"there is no option '{min(unknown)}'")
    if options.get("on_tuned"):
        raise UserError("`on_tuned` is for kernels that are compiled on their own")
    passes = options.get("disabled_passes", ())
    parameters = options.get("parameters")
    samples = options.get("calibrate")
    if not isinstance(samples, Mapping | str | bytes | os.PathLike | None):
        raise UserError(
            "`calibrate` takes a path, or a dict with each input's samples as in {'x': [a, b, c]}, "
            f"and not a {type(samples).__name__}"
        )
    return {
        **dict.fromkeys(Options.__annotations__),
        **options,
        "target": target,
        "input_shapes": dict(options.get("input_shapes") or {}),
        "constants": dict(options.get("constants") or {}),
        "parameters": [] if parameters is None else _parameter_files(parameters),
        "disabled_passes": [passes] if isinstance(passes, str) else list(passes),
        "calibrate": dict(samples) if isinstance(samples, Mapping) else samples,
        "ops": for_compile(options.get("ops", ())),
    }
