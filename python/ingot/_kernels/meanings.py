"""What an expression may stand for: a Value, an Array, a tuple of meanings, or a Python object."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingot._kernels.values import Type, Value, literal


@dataclass(eq=False)
class Array:
    """A buffer or a table, or with some `fixed` indices, a row of one."""

    number: int
    name: str
    type: Type
    shape: tuple[Value, ...]
    fixed: tuple[Value, ...] = ()
    is_written: bool = False
    is_number: bool = False
    default: Value | None = None
    table: NDArray[Any] | None = None


def _like(sequence: Any, items: Iterable[Any]) -> Any:
    """A named tuple keeps its fields."""
    return getattr(sequence, "_make", tuple)(items)


def with_literals(meaning: Any) -> Any:
    if isinstance(meaning, tuple | list):
        return _like(meaning, map(with_literals, meaning))
    if isinstance(meaning, np.ndarray) and meaning.ndim == 0:
        meaning = meaning[()]
    is_number = isinstance(meaning, int | float | np.generic) and not isinstance(meaning, str)
    return literal(meaning) if is_number else meaning


def map_values(meaning: Any, change: Callable[[Value, str], Value], path: str = "") -> Any:
    """`change` also gets a text that tells each Value from the others."""
    if isinstance(meaning, tuple):
        return _like(
            meaning, (map_values(x, change, f"{path}[{i}]") for i, x in enumerate(meaning))
        )
    if isinstance(meaning, Array) and meaning.fixed:
        return replace(meaning, fixed=map_values(meaning.fixed, change, f"{path}.index"))
    return change(meaning, path) if isinstance(meaning, Value) else meaning


def is_same(a: Any, b: Any) -> bool:
    """Whether both are found in the same places, whatever the types of those variables are."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    if isinstance(a, Array) and isinstance(b, Array):
        return a.number == b.number and is_same(a.fixed, b.fixed)
    if isinstance(a, Value) and isinstance(b, Value):
        are_variables = a.json["kind"] == b.json["kind"] == "variable"
        return a.json["number"] == b.json["number"] if are_variables else a.json == b.json
    return a is b
