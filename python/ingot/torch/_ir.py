"""The graph IR, as the importer of ATen sees it. python/bindings/ir defines its functions."""

from typing import Any, TypeAlias

from ingot import _core

ir = _core.ir

Graph: TypeAlias = Any
# A tensor of a graph. Its operators broadcast, and its `dtype` is a name such as "float32".
Value: TypeAlias = Any
# One element, inside the function that `ir.map` takes. It has the operators of a Value.
Expr: TypeAlias = Any
# An int, or an `ir.Sym` if it is chosen at run time. A Sym can't be ordered, nor tested for truth.
Size: TypeAlias = Any
Shape: TypeAlias = list[Size]


class Unsupported(Exception):
    """An operator can't be compiled with these arguments. The message says why."""
