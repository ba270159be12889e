"""The options of a compile."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypedDict

from ingot._operators import for_compile

if TYPE_CHECKING:
    from ingot._core import QuantizedWeight, _Array, _Path
    from ingot.nn import Mesh, Shape


class Options(TypedDict, total=False):
    # Replaces declared shapes. A string is a size that is chosen at run time.
    input_shapes: Mapping[str, Sequence[SupportsIndex | str] | Shape] | None
    # Turns these inputs into constants.
    constants: Mapping[str, _Array] | None
    # Optional rewrites to leave out.
    disabled_passes: Iterable[str]
    # A folder that receives the program's text after each stage.
    dump_to: _Path | None
    # Seconds to spend on timing other schedules. The best are kept in the cache.
    tune: float
    # Kernels, operators and libraries' paths that the model's nodes may bind to, besides the
    # operators that `ingot.custom` has loaded.
    ops: Iterable[object]
    # "int8" or "int4" stores large weights in so many bits.
    quantize: str | None
    on_quantized: Callable[[QuantizedWeight], object] | None
    # What a traced function shards is split among these processes.
    mesh: Mesh | None


def for_core(target: str, options: Options) -> dict[str, Any]:
    if unknown := options.keys() - Options.__annotations__:
        raise TypeError(f"there is no option '{min(unknown)}'")
    passes = options.get("disabled_passes", ())
    return {
        **dict.fromkeys(Options.__annotations__),
        **options,
        "target": target,
        "input_shapes": dict(options.get("input_shapes") or {}),
        "constants": dict(options.get("constants") or {}),
        "disabled_passes": [passes] if isinstance(passes, str) else list(passes),
        "ops": for_compile(options.get("ops", ())),
    }
