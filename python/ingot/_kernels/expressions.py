"""Reads the expressions of a kernel. What a helper does on the way is written as statements."""

import abc
import ast
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from ingot._kernels.elements import ElementReader
from ingot._kernels.functions import COMPARISONS, OPERATORS, choose, truth
from ingot._kernels.meanings import Array, with_literals
from ingot._kernels.source import as_definition
from ingot._kernels.values import (
    BOOL,
    Json,
    Unsupported,
    Value,
    apply,
    divide,
    literal,
    node,
)
from ingot._kernels.writer import Frame, all_statements, assignment


class Undefined(Unsupported):
    def __init__(self, name: str) -> None:
        super().__init__(f"'{name}' is not defined")
        self.name = name


class UnfinishedClass(SimpleNamespace):
    """The class around a kernel, with the members that come before the kernel."""


@dataclass
class Closure:
    """A function that a kernel or a helper defines."""

    tree: ast.FunctionDef
    frame: Frame
    defaults: dict[str, Any]


def as_number(meaning: Any, text: str) -> Value:
    if not isinstance(meaning, Value):
        hint = "; take its elements one by one" if isinstance(meaning, Array) else ""
        raise Unsupported(f"{text} is not a number{hint}")
    return meaning


def negated(x: Value) -> Value:
    return apply("not", x) if x.constant is None else literal(not x.constant)


def _may_fail(expression: Json) -> bool:
    return "message" in expression or any(map(_may_fail, expression["operands"]))


def _is_harmless(block: list[Json]) -> bool:
    """Whether a helper's statements may also run where nothing asks for its result."""
    return all(
        x["kind"] in {"assign", "if"} and not any(map(_may_fail, x["expressions"]))
        for x in all_statements(block)
    )


class ExpressionReader(ElementReader, abc.ABC):
    @abc.abstractmethod
    def call(self, tree: ast.Call) -> Any: ...

    def value(self, tree: ast.expr) -> Value:
        with self.at(tree):
            meaning = self.meaning(tree)
            return meaning if isinstance(meaning, Value) else self._refuse(meaning, tree)

    @staticmethod
    def _refuse(meaning: Any, tree: ast.expr) -> Value:
        return as_number(meaning, f"`{ast.unparse(tree)}`")

    def values(self, trees: Sequence[ast.expr]) -> list[Value]:
        return self.in_order(functools.partial(self.value, x) for x in trees)

    def meanings(self, trees: Sequence[ast.expr]) -> tuple[Any, ...]:
        """Of the items of a tuple or the arguments of a call, which may have stars."""

        def items(tree: ast.expr) -> tuple[Any, ...]:
            if not isinstance(tree, ast.Starred):
                return (self.meaning(tree),)
            if (found := self.unpacked(self.meaning(tree.value), tree.value)) is None:
                raise Unsupported(f"the length of `{ast.unparse(tree.value)}` is not a constant")
            return found

        groups = self.in_order(functools.partial(items, x) for x in trees)
        return tuple(x for group in groups for x in group)

    def condition(self, tree: ast.expr) -> Value:
        if isinstance(tree, ast.BoolOp):
            return self._connect_all(tree, self.condition)
        return truth(self.value(tree))

    def decided(self, condition: Value, test: ast.expr) -> bool:
        """Whether only one arm is read. A kernel writes the buffers that either arm writes."""
        asks_for_none = any(isinstance(x, ast.Is | ast.IsNot) for x in ast.walk(test))
        return condition.constant is not None and (len(self.frames) > 1 or asks_for_none)

    def meaning(self, tree: ast.expr) -> Any:
        match tree:
            case ast.Constant(constant):
                return with_literals(constant)
            case ast.Name(name):
                return self._look_up(name)
            case ast.Attribute(owner, name):
                return with_literals(self._attribute(self.meaning(owner), name))
            case ast.Tuple(items) | ast.List(items):
                return self.meanings(items)
            case ast.Subscript(owner):
                return self.item(*self.subscript(tree), ast.unparse(owner), tree)
            case ast.Call():
                return self.call(tree)
            case ast.Lambda():
                return self.closure(as_definition(tree))
            case ast.IfExp():
                return self._either(tree)
        return self._operation(tree)

    def subscript(self, tree: ast.Subscript) -> tuple[Any, list[Value]]:
        items = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
        if any(isinstance(item, ast.Slice) for item in items):
            raise Unsupported("slices are not supported; loop over the elements")
        owner, *index = self.in_order(
            [lambda: self.meaning(tree.value), *(functools.partial(self.value, x) for x in items)]
        )
        return owner, index

    def closure(self, tree: ast.FunctionDef) -> Closure:
        given = tree.args
        pairs = [
            *reversed([*zip((given.posonlyargs + given.args)[::-1], given.defaults[::-1])]),  # noqa: B905
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ]
        return Closure(
            tree, self.frame, {x.arg: self.once(self.meaning(value)) for x, value in pairs if value}
        )

    def operate(self, op: ast.AST, place: ast.AST, *operands: Value) -> Value:
        if isinstance(op, ast.FloorDiv | ast.Mod):
            kind = "floor_divide" if isinstance(op, ast.FloorDiv) else "modulo"
            a, b = operands
            if a.constant is not None and b.constant and a.type.weak and b.type.weak:
                return literal(divmod(a.constant, b.constant)[kind == "modulo"])
            return divide(kind, a, b, self.source.fault(place, "divides by zero"))
        if type(op) not in OPERATORS and type(op) not in COMPARISONS:
            raise Unsupported(f"the operator {type(op).__name__} is not supported")
        on_constants, on_values = OPERATORS.get(type(op)) or COMPARISONS[type(op)]
        if not all(x.constant is not None and x.type.weak for x in operands):
            return on_values(*operands)
        try:
            return literal(on_constants(*(x.constant for x in operands)))
        except (ArithmeticError, TypeError, ValueError) as error:
            raise Unsupported(str(error)) from None

    def _look_up(self, name: str) -> Any:
        frame: Frame | None = self.frame
        while frame:
            if name in frame.names:
                return frame.names[name]
            if name in frame.hidden_sizes:
                raise Unsupported(
                    f"'{name}' is a loop's variable, so it doesn't name the size; take that from "
                    "a buffer's shape"
                )
            if name in frame.assignments:
                raise Unsupported(
                    f"'{name}' may have no value here; give it one before the loop or the branch"
                )
            frame = frame.enclosing
        if name not in self.frame.outer:
            raise Undefined(name)
        return with_literals(self.frame.outer[name])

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
        elif not isinstance(owner, Value | Closure) and hasattr(owner, name):
            return getattr(owner, name)
        elif isinstance(owner, UnfinishedClass):
            raise Undefined(name)
        raise Unsupported(f"the attribute '{name}' is unknown or not supported")

    def _operation(self, tree: ast.expr) -> Value:
        match tree:
            case ast.BinOp(left, op, right):
                return self.operate(op, tree, *self.values([left, right]))
            case ast.UnaryOp(ast.Not(), operand):
                return negated(self.condition(operand))
            case ast.UnaryOp(sign, operand):
                return self.operate(sign, tree, self.value(operand))
            case ast.BoolOp():
                return self._connect_all(tree, self._bool)
            case ast.Compare(left):
                return self._compare(tree, 0, self.meaning(left))
        raise Unsupported(f"`{ast.unparse(tree)}` is not supported")

    def _bool(self, tree: ast.expr) -> Value:
        if not (value := self.value(tree)).type.is_bool:
            raise Unsupported("outside a condition, `and` and `or` take only bools")
        return value

    def _compare(self, tree: ast.Compare, position: int, left: Any) -> Value:
        op = tree.ops[position]
        a, b = self.in_order([lambda: left, lambda: self.meaning(tree.comparators[position])])
        if isinstance(op, ast.Is | ast.IsNot) and (a is None or b is None):
            holds = literal((a is b) == isinstance(op, ast.Is))
        elif isinstance(op, ast.Eq | ast.NotEq) and isinstance(a, str) and isinstance(b, str):
            holds = literal((a == b) == isinstance(op, ast.Eq))
        elif type(op) in COMPARISONS:
            sides = zip((a, b), [tree.left, *tree.comparators][position:], strict=False)
            holds = self.operate(op, tree, *(self._refuse(*side) for side in sides))
        else:
            raise Unsupported(f"`{ast.unparse(tree)}` is not supported")
        if position + 1 == len(tree.ops):
            return holds
        return self._connect("and", holds, lambda: self._compare(tree, position + 1, b))

    def _connect_all(self, tree: ast.BoolOp, read: Callable[[ast.expr], Value]) -> Value:
        result = read(tree.values[0])
        for operand in tree.values[1:]:
            kind = type(tree.op).__name__.lower()
            result = self._connect(kind, result, functools.partial(read, operand))
        return result

    def _connect(self, kind: str, first: Value, read_second: Callable[[], Value]) -> Value:
        if first.constant is not None:
            return read_second() if first.constant == (kind == "and") else first
        with self.apart() as block:
            second = read_second()
        if _is_harmless(block):
            self.block += block
            return node(kind, BOOL, first, second)
        result = self.set(self.temporary(BOOL), first)
        is_open = result if kind == "and" else negated(result)
        self.write("if", is_open, body=[*block, assignment(result, second)])
        return result

    def _either(self, tree: ast.IfExp) -> Any:
        condition = self.condition(tree.test)
        if self.decided(condition, tree.test):
            return self.meaning(tree.body if condition.constant else tree.orelse)
        with self.apart() as first:
            a = self.meaning(tree.body)
        with self.apart() as second:
            b = self.meaning(tree.orelse)
        is_harmless = _is_harmless(first + second)

        def merged(a: Any, b: Any) -> Any:
            if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
                return tuple(map(merged, a, b))
            chosen = choose(condition, self._refuse(a, tree.body), self._refuse(b, tree.orelse))
            if is_harmless:
                return chosen
            result = self.temporary(chosen.type)
            first.append(assignment(result, a))
            second.append(assignment(result, b))
            return result

        result = merged(a, b)
        if is_harmless:
            self.block += first + second
        else:
            self.write("if", condition, body=first, otherwise=second)
        return result
