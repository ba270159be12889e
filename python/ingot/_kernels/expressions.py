"""Reads the expressions of a kernel."""

import ast
import contextlib
import functools
import inspect
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingot._kernels.functions import COMPARISONS, FUNCTIONS, OPERATORS, choose, truth
from ingot._kernels.source import Source
from ingot._kernels.values import (
    BOOL,
    Type,
    Unsupported,
    Value,
    apply,
    cast,
    divide,
    integer,
    literal,
    node,
    type_named,
)


@dataclass
class Array:
    number: int
    name: str
    type: Type
    shape: tuple[Value, ...]
    is_written: bool = False
    is_number: bool = False
    default: Value | None = None


class ExpressionReader:
    def __init__(self, source: Source, outer: Mapping[str, Any]) -> None:
        self.source = source
        self.outer = outer
        # What each of the kernel's own names stands for, where it is certain to have a value.
        self.names: dict[str, Value | Array] = {}
        self.own_names: set[str] = set()

    @contextlib.contextmanager
    def at(self, place: ast.AST) -> Iterator[None]:
        try:
            yield
        except Unsupported as problem:
            raise self.source.error(place, str(problem)) from None

    def value(self, tree: ast.expr) -> Value:
        with self.at(tree):
            meaning = self.meaning(tree)
            if not isinstance(meaning, Value):
                hint = "; take its elements one by one" if isinstance(meaning, Array) else ""
                raise Unsupported(f"`{ast.unparse(tree)}` is not a number{hint}")
            return meaning

    def condition(self, tree: ast.expr) -> Value:
        if isinstance(tree, ast.BoolOp):
            return self._connect(
                type(tree.op).__name__.lower(), [*map(self.condition, tree.values)]
            )
        return truth(self.value(tree))

    def meaning(self, tree: ast.expr) -> Any:
        """A Value, an Array, a tuple, or any other Python object that the kernel can see."""
        meaning: Any
        match tree:
            case ast.Constant(constant):
                meaning = constant
            case ast.Name(name):
                meaning = self._look_up(name)
            case ast.Attribute(owner, name):
                meaning = self._attribute(self.meaning(owner), name)
            case ast.Tuple(items) | ast.List(items):
                meaning = tuple(map(self.meaning, items))
            case ast.Subscript():
                meaning = self._subscript(tree)
            case ast.Call():
                meaning = self._call(tree)
            case _:
                meaning = self._operation(tree)
        return _with_literals(meaning)

    def element(self, tree: ast.Subscript) -> tuple[Array, list[Value]]:
        """The buffer and the index of `a[i, j]` or `a[i][j]`."""
        items: list[ast.expr] = []
        owner: ast.expr = tree
        while isinstance(owner, ast.Subscript):
            items[:0] = owner.slice.elts if isinstance(owner.slice, ast.Tuple) else [owner.slice]
            owner = owner.value
        array = self.meaning(owner)
        if not isinstance(array, Array):
            raise Unsupported(f"`{ast.unparse(owner)}` is not a buffer; pass it as an argument")
        if any(isinstance(item, ast.Slice) for item in items):
            raise Unsupported("slices are not supported; loop over the elements")
        if len(items) != len(array.shape):
            raise Unsupported(
                f"'{array.name}' has {len(array.shape)} axes, but is given {len(items)} indices"
            )
        index = []
        for item, size in zip(items, array.shape, strict=True):
            position = integer(self.value(item), "an index")
            if (
                position.constant is not None
                and size.constant is not None
                and not -size.constant <= position.constant < size.constant
            ):
                raise Unsupported(
                    f"the index {position.constant} is out of range for a size of {size.constant}"
                )
            index.append(apply("add", size, position) if (position.constant or 0) < 0 else position)
        return array, index

    def operate(self, op: ast.AST, place: ast.AST, *operands: Value) -> Value:
        if isinstance(op, ast.FloorDiv | ast.Mod):
            kind = "floor_divide" if isinstance(op, ast.FloorDiv) else "modulo"
            a, b = operands
            if a.constant is not None and b.constant and a.type.weak and b.type.weak:
                return literal(divmod(a.constant, b.constant)[kind == "modulo"])
            return divide(kind, a, b, self.source.fault(place, "divides by zero"))
        if type(op) not in OPERATORS:
            raise Unsupported(f"the operator {type(op).__name__} is not supported")
        on_constants, on_values = OPERATORS[type(op)]
        if not all(x.constant is not None and x.type.weak for x in operands):
            return on_values(*operands)
        try:
            return literal(on_constants(*(x.constant for x in operands)))
        except (ArithmeticError, TypeError, ValueError) as error:
            raise Unsupported(str(error)) from None

    def _look_up(self, name: str) -> Any:
        if name in self.names:
            return self.names[name]
        if name in self.own_names:
            raise Unsupported(
                f"'{name}' may have no value here; give it one before the loop or the branch"
            )
        if name not in self.outer:
            raise Unsupported(f"'{name}' is not defined")
        return self.outer[name]

    @staticmethod
    def _attribute(owner: Any, name: str) -> Any:
        if isinstance(owner, Array):
            size = functools.reduce(functools.partial(apply, "mul"), owner.shape, literal(1))
            facts = {
                "shape": owner.shape,
                "ndim": len(owner.shape),
                "size": size,
                "dtype": owner.type.dtype,
            }
            if name in facts:
                return facts[name]
        elif not isinstance(owner, Value) and hasattr(owner, name):
            return getattr(owner, name)
        raise Unsupported(f"the attribute '{name}' is unknown or not supported")

    def _subscript(self, tree: ast.Subscript) -> Any:
        items = None if isinstance(tree.value, ast.Subscript) else self.meaning(tree.value)
        if isinstance(items, tuple):
            position = integer(self.value(tree.slice), "an index").constant
            if position is None or not -len(items) <= position < len(items):
                raise Unsupported(f"the index must be a constant below {len(items)}")
            return items[position]
        array, index = self.element(tree)
        return node(
            "load",
            array.type,
            *index,
            number=array.number,
            message=self.source.fault(tree, "is out of range"),
        )

    def _call(self, tree: ast.Call) -> Value:
        callee = self.meaning(tree.func)
        name = ast.unparse(tree.func)
        function = next((f for known, f in FUNCTIONS.items() if known is callee), None)
        if callee is len and len(tree.args) == 1:
            array = self.meaning(tree.args[0])
            if isinstance(array, Array) and array.shape:
                return array.shape[0]
        if isinstance(callee, type) and (
            callee in {bool, int, float} or issubclass(callee, np.generic)
        ):
            result = type_named(callee)
            function = lambda x: cast(x, result)  # noqa: E731
        if function is None:
            raise Unsupported(f"a kernel can't call `{name}` here")
        if tree.keywords:
            raise Unsupported(f"`{name}` takes no keywords in a kernel")
        arguments = [self.value(argument) for argument in tree.args]
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            raise Unsupported(
                f"`{name}` doesn't take {len(arguments)} argument(s) in a kernel"
            ) from None
        return function(*arguments)

    def _operation(self, tree: ast.expr) -> Value:
        match tree:
            case ast.BinOp(left, op, right):
                return self.operate(op, tree, self.value(left), self.value(right))
            case ast.UnaryOp(ast.Not(), operand):
                return apply("not", self.condition(operand))
            case ast.UnaryOp(sign, operand):
                return self.operate(sign, tree, self.value(operand))
            case ast.IfExp(test, body, otherwise):
                return choose(self.condition(test), self.value(body), self.value(otherwise))
            case ast.BoolOp(_, operands):
                if not all(self.value(operand).type.is_bool for operand in operands):
                    raise Unsupported("outside a condition, `and` and `or` take only bools")
                return self.condition(tree)
            case ast.Compare(left, ops, rights) if all(type(op) in COMPARISONS for op in ops):
                pairs = itertools.pairwise(map(self.value, [left, *rights]))
                return self._connect(
                    "and",
                    [COMPARISONS[type(op)](*pair) for op, pair in zip(ops, pairs, strict=True)],
                )
        raise Unsupported(f"`{ast.unparse(tree)}` is not supported")

    @staticmethod
    def _connect(kind: str, conditions: list[Value]) -> Value:
        return functools.reduce(lambda a, b: node(kind, BOOL, a, b), conditions)


def _with_literals(meaning: Any) -> Any:
    if isinstance(meaning, tuple):
        return tuple(map(_with_literals, meaning))
    return literal(meaning) if isinstance(meaning, int | float | np.number | np.bool_) else meaning
