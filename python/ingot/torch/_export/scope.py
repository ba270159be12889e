"""What the symbols of a program stand for, in its graph or in one of its subgraphs."""

from collections.abc import Collection
from typing import Any, Self

import sympy
import torch
from torch.fx.node import map_arg

from ingot.torch._importer import tensors_in
from ingot.torch._ir import Graph, Size, Unsupported, Value, ir
from ingot.torch._plan import example_of
from ingot.torch._symbols import SYMBOLIC, Symbols, expression_of


def symbols_of_sizes(module: Any) -> set[Any]:
    """Those that are part of a tensor's shape, or of an argument such as a slice's bound."""
    numbers = []
    for graph in (x.graph for x in module.modules() if isinstance(x, torch.fx.GraphModule)):
        for node in graph.nodes:
            numbers += [size for x in tensors_in(node.meta.get("val")) for size in x.shape]
            if isinstance(node.target, torch._ops.OpOverload):
                for i, declared in enumerate(node.target._schema.arguments):
                    given = node.args[i] if i < len(node.args) else node.kwargs.get(declared.name)
                    if "int" in str(declared.type):
                        map_arg(given, lambda x, add=numbers.append: add(example_of(x)))
    return {s for x in numbers if isinstance(x, SYMBOLIC) for s in expression_of(x).free_symbols}


class Scope(Symbols):
    """Only the symbols in `sizes` become dimensions, since a dimension has a narrow range."""

    def __init__(
        self, graph: Graph, sizes: Collection[Any], outer: Self | None = None, body: Any = None
    ) -> None:
        super().__init__(graph, self._from_outer)
        self._sizes, self._outer, self._body = sizes, outer, body

    def inner(self, body: Any = None) -> "Scope":
        """For a subgraph, which is inlined if it has no `ir.Body`."""
        return Scope(body.graph if body else self.graph, self._sizes, self, body)

    def has(self, symbol: Any) -> bool:
        return symbol in self.known or (self._outer is not None and self._outer.has(symbol))

    def _from_outer(self, symbol: Any) -> Size | Value:
        if self._outer is None:
            raise Unsupported(f"nothing tells the value of {symbol}")
        x = self._outer._symbol(symbol)
        return self._body.capture(x) if self._body and isinstance(x, ir.Value) else x

    def learn_size(self, number: Any, size: Size) -> None:
        """Solves `number == size`, if it is linear in one new symbol. The caller must check it."""
        if isinstance(number, int):
            return
        expression = expression_of(number)
        new = [symbol for symbol in expression.free_symbols if not self.has(symbol)]
        if len(new) == 1:
            rest, term = expression.as_independent(*new, as_Add=True)
            factor = term / new[0]
            if factor.is_Integer and factor > 0:
                self.known[new[0]] = (size - self._size(rest)) // int(factor)

    def learn_number(self, number: Any, x: Value) -> None:
        """Makes a value of rank 0 stand for one of PyTorch's numbers."""
        expression = expression_of(number)
        new = [symbol for symbol in expression.free_symbols if not self.has(symbol)]
        if isinstance(number, torch.SymInt) and any(symbol in self._sizes for symbol in new):
            is_natural = number.node.shape_env.bound_sympy(expression).lower >= 0
            bind = ir.bind_dim if is_natural else ir.bind_integer
            size = bind(x, "a number that is used as a size")
            self.learn_size(number, size)
            self.graph.require_equal(size, self.size(number), "a number is not as it was traced")
        elif len(new) == 1 and (expression.is_Symbol or isinstance(number, torch.SymBool)):
            # PyTorch's new bool is the test of whether a new integer is 1.
            self.known[new[0]] = x.cast("int64" if new[0].is_integer else "float64")
        else:
            is_equal = ir.apply("equal", [x, self.as_value(number).cast(x.dtype)])
            ir.require_true(is_equal, "a number is not as it was traced")

    def as_value(self, number: Any) -> Value:
        return self._value(self.number(number) if isinstance(number, SYMBOLIC) else number)

    def require(self, condition: Any, why: str) -> None:
        """Takes an expression of SymPy's. One on sizes is checked before anything is computed."""
        if isinstance(condition, sympy.Eq | sympy.Le | sympy.Lt | sympy.Ge | sympy.Gt):
            is_equation = isinstance(condition, sympy.Eq)
            sides = condition.args if is_equation else (condition.lts, condition.gts)
            a, b = map(self._number, sides)
            if isinstance(a, int | ir.Sym) and isinstance(b, int | ir.Sym):
                check = self.graph.require_equal if is_equation else self.graph.require_le
                check(a + int(isinstance(condition, sympy.Lt | sympy.Gt)), b, why)
                return
        ir.require_true(self._value(self._number(condition)), why)
