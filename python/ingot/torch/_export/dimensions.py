"""The sizes of a program's inputs: their names, and what tracing has assumed of them."""

import contextlib
from collections.abc import Mapping
from typing import Any

import sympy
import torch
from torch._export.utils import _detect_fake_mode_from_gm

from ingot.torch._export.scope import Scope
from ingot.torch._ir import Unsupported, Value
from ingot.torch._plan import Node, example_of
from ingot.torch._symbols import expression_of

# PyTorch traces with sizes of at least this, and still lets a program take 0 and 1.
_LEAST_TRACED = 2


def _excludes_only_small_sizes(guard: Any) -> bool:
    """Such guards come from questions of layout, such as whether an axis of size 1 is dense."""
    if isinstance(guard, sympy.And | sympy.Or):
        return all(map(_excludes_only_small_sizes, guard.args))
    if isinstance(guard, sympy.Ne):
        return any(x in (0, 1) for x in guard.args) and "Mod" not in str(guard)
    if isinstance(guard, sympy.Le | sympy.Ge | sympy.Lt | sympy.Gt) and guard.lts.is_Integer:
        return bool(guard.lts + int(isinstance(guard, sympy.Lt | sympy.Gt)) <= _LEAST_TRACED)
    return False


class Dimensions:
    def __init__(self, program: Any) -> None:
        fake_mode = _detect_fake_mode_from_gm(program.graph_module)
        self.shape_env = fake_mode.shape_env if fake_mode else None
        self._names: dict[Any, str] = {}
        if self.shape_env is not None:
            given = self.shape_env.source_name_to_debug_name
            for symbol, sources in self.shape_env.var_to_sources.items():
                for name in [given[x.name] for x in sources if x.name in given][:1]:
                    self._names[symbol] = name

    def declare(self, node: Node) -> list[int | str]:
        """A size that is a formula, such as 2 * n, is a dimension of its own."""

        def declared(axis: int, size: Any) -> int | str:
            if size.is_Integer:
                return int(size)
            return self._names.setdefault(size, f"{node.name}_dim{axis}")

        return [declared(*x) for x in enumerate(map(expression_of, example_of(node).shape))]

    def bind(self, scope: Scope, inputs: Mapping[Node, Value]) -> None:
        axes = [
            (node.name, axis, size, x.shape[axis])
            for node, x in inputs.items()
            if isinstance(example_of(node), torch.Tensor)
            for axis, size in enumerate(example_of(node).shape)
        ]
        for *_, size, given in sorted(axes, key=lambda x: not expression_of(x[2]).is_Symbol):
            scope.learn_size(size, given)
        for name, axis, size, given in axes:
            formula = self._text(expression_of(size))
            why = f"axis {axis} of input {name!r} was exported with the size {formula}"
            scope.graph.require_equal(given, scope.size(size), why)

    def require_ranges(self, scope: Scope, ranges: Mapping[Any, Any]) -> None:
        for size, limits in ranges.items():
            if limits.lower > _LEAST_TRACED:
                self._require(scope, sympy.Ge(size, limits.lower))
            if limits.upper.is_Integer:
                self._require(scope, sympy.Le(size, limits.upper))

    def require_guards(self, scope: Scope) -> None:
        """The program's code and PyTorch's decompositions may both have branched on sizes."""
        for guard in self.shape_env.guards if self.shape_env else ():
            if not _excludes_only_small_sizes(guard.expr):
                # What can't be computed is a question of layout too.
                with contextlib.suppress(Unsupported):
                    self._require(scope, guard.expr)

    def _require(self, scope: Scope, condition: Any) -> None:
        if condition.free_symbols and all(map(scope.has, condition.free_symbols)):
            scope.require(condition, f"the program was exported for {self._text(condition)}")

    def _text(self, x: Any) -> str:
        names = {s: sympy.Symbol(self._names[s]) for s in x.free_symbols if s in self._names}
        return str(x.xreplace(names))
