"""PyTorch's symbolic numbers, which are expressions of SymPy's, as sizes and values of a graph."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch

from ingot.torch._ir import Graph, Size, Unsupported, Value, ir

SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool


def expression_of(number: Any) -> Any:
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


def typical(size: Any) -> int:
    """What a size was when it was traced. That is for choices that affect only speed."""
    if isinstance(size, int):
        return size
    expression = expression_of(size)
    hint = size.node.hint
    return int(expression.subs(dict.fromkeys(expression.free_symbols, 8)) if hint is None else hint)


def _divided(a: Size, b: Size) -> Size:
    if not ir.provably_le(0, b):
        raise Unsupported(f"the divisor {b} may be negative")
    return a // b


_ON_SIZES: dict[str, Callable[[Size, Size], Size]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Min": ir.min_size,
    "Max": ir.max_size,
    "FloorDiv": _divided,
    "CleanDiv": _divided,
    "Mod": lambda a, b: a - b * _divided(a, b),
    "PythonMod": lambda a, b: a - b * _divided(a, b),
}


def _on_floats(name: str, result: str = "float64") -> Callable[..., Value]:
    return lambda *x: ir.apply(name, [each.cast("float64") for each in x]).cast(result)


def _promoting(name: str, swapped: bool = False) -> Callable[..., Value]:
    def apply(a: Value, b: Value) -> Value:
        both = [a, b] if a.dtype == b.dtype else [a.cast("float64"), b.cast("float64")]
        return ir.apply(name, both[::-1] if swapped else both)

    return lambda *x: functools.reduce(apply, x)


def _first_that_holds(first: Any, *others: Any) -> Value:
    value, condition = first
    return ir.apply("select", [condition, value, _first_that_holds(*others)]) if others else value


def _floor_divide(a: Value, b: Value) -> Value:
    """Of integers. The IR's own division rounds towards zero."""
    return a / b - (ir.apply("not_equal", [a % b, 0]) & ((a ^ b) < 0)).cast(a.dtype)


_ON_VALUES: dict[str, Callable[..., Value]] = {
    **{name: _promoting(name.lower()) for name in ("Add", "Mul", "Min", "Max", "And", "Or")},
    "Equality": _promoting("equal"),
    "Unequality": _promoting("not_equal"),
    "StrictLessThan": _promoting("less"),
    "LessThan": _promoting("less_equal"),
    "StrictGreaterThan": _promoting("less", swapped=True),
    "GreaterThan": _promoting("less_equal", swapped=True),
    "Not": operator.invert,
    "Abs": abs,
    **dict.fromkeys(("FloorDiv", "CleanDiv"), _floor_divide),
    **dict.fromkeys(("Mod", "PythonMod"), lambda a, b: a - b * _floor_divide(a, b)),
    "ExprCondPair": lambda value, condition: (value, condition),
    "Piecewise": _first_that_holds,
    "ToFloat": lambda x: x.cast("float64"),
    "TruncToInt": lambda x: x.cast("int64"),
    "FloorToInt": _on_floats("floor", "int64"),
    "CeilToInt": _on_floats("ceil", "int64"),
    "RoundToInt": _on_floats("round", "int64"),
    "IntTrueDiv": _on_floats("div"),
    "FloatTrueDiv": _on_floats("div"),
    "FloatPow": _on_floats("pow"),
    **{f"OpaqueUnaryFn_{name}": _on_floats(name) for name in ("sqrt", "exp", "log", "sin", "cos")},
}


class Symbols:
    """`resolve` is asked once for each symbol. It gives a size, or a value of rank 0."""

    def __init__(self, graph: Graph, resolve: Callable[[Any], Size | Value]) -> None:
        self.graph = graph
        self.known: dict[Any, Size | Value] = {}
        self._resolve = resolve

    def size(self, number: Any) -> Size:
        """What no formula of dimensions gives, such as `int(1.5 * n)`, is computed as it runs."""
        x = number if isinstance(number, int) else self.number(number)
        return ir.bind_dim(x, "a size") if isinstance(x, ir.Value) else x

    def number(self, number: Any) -> Size | Value:
        """A size if it can be one, and otherwise a value of rank 0."""
        return self._number(expression_of(number))

    def _symbol(self, symbol: Any) -> Size | Value:
        if symbol not in self.known:
            self.known[symbol] = self._resolve(symbol)
        return self.known[symbol]

    def _size(self, x: Any) -> Size:
        if x.is_Integer:
            return int(x)
        if x.is_Symbol and not isinstance(self._symbol(x), ir.Value):
            return self._symbol(x)
        name = type(x).__name__
        if name in ("Pow", "PowByNatural") and x.args[1].is_Integer and x.args[1] >= 0:
            return math.prod([self._size(x.args[0])] * int(x.args[1]))
        if name not in _ON_SIZES:
            raise Unsupported(f"{x} can't be a size")
        return functools.reduce(_ON_SIZES[name], map(self._size, x.args))

    def _number(self, x: Any) -> Any:
        try:
            return self._size(x)
        except Unsupported:
            pass
        if x.is_Symbol:
            return self._symbol(x)
        if x in (sympy.true, sympy.false):
            return bool(x)
        if x.is_Number:
            return float(x)
        if type(x).__name__ not in _ON_VALUES:
            raise Unsupported(f"{x} can't be computed")
        return _ON_VALUES[type(x).__name__](*(self._value(self._number(y)) for y in x.args))

    def _value(self, x: Any) -> Value:
        if isinstance(x, bool | float):
            return self.graph.full([], x, "bool" if isinstance(x, bool) else "float64")
        return self.graph.dim_value(x) if isinstance(x, int | ir.Sym) else x
