"""A function's syntax tree, the places in it, and the names around it."""

import ast
import builtins
import contextlib
import copy
import inspect
import os
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from types import CodeType
from typing import Any

from ingot._errors import UserError
from ingot._kernels.values import Unsupported


class Source:
    def __init__(self, function: Callable[..., object], kernel: str | None = None) -> None:
        """A helper is given the name of the kernel that calls it."""
        is_lambda = getattr(function, "__name__", None) == "<lambda>"
        if not inspect.isfunction(function) or (is_lambda and not kernel):
            raise UserError(f"a kernel must be a function made with `def`, and not {function!r}")
        # Of a decorated helper, the code is what Python would run.
        written = function if kernel else inspect.unwrap(function)
        code = written.__code__
        self.name = code.co_name if kernel else function.__name__
        self.kernel = kernel or self.name
        self.title = f"kernel '{self.kernel}'" + (f", in '{self.name}'" if kernel else "")
        self.file = code.co_filename
        try:
            self._lines, start = inspect.findsource(written)
            tree = self._lambda(code) if is_lambda else self._definition(start)
        except (OSError, SyntaxError):
            problem = "can't be read; define it in a file or a notebook"
            if kernel:
                raise Unsupported(f"the source of '{self.name}' {problem}") from None
            raise UserError(f"the source of the kernel '{self.name}' {problem}") from None
        if not isinstance(tree, ast.FunctionDef):
            raise self.error(tree, "it must be a plain function")
        self.tree = tree

    def _definition(self, start: int) -> ast.stmt:
        lines = inspect.getblock(self._lines[start:])
        # Dedenting would fail on a comment or a string that starts further left.
        is_indented = lines[0][0].isspace()
        first = ast.parse("".join(["if 1:\n"] * is_indented + lines)).body[0]
        tree = first.body[0] if isinstance(first, ast.If) else first
        return ast.increment_lineno(tree, start - is_indented)

    def _lambda(self, code: CodeType) -> ast.stmt:
        """Of several on a line, it is the innermost whose body holds all of the code."""
        starts = [(x[0], x[2]) for x in code.co_positions() if x[3]]
        found = [
            x
            for x in ast.walk(self.whole_file())
            if isinstance(x, ast.Lambda)
            and x.lineno == code.co_firstlineno
            and all(_holds(x, start) for start in starts)
        ]
        if len(found) > 1:
            found = [x for x in found if starts and any(_holds(x.body, y) for y in starts)][-1:]
        if not found:
            raise OSError
        return as_definition(found[0])

    def whole_file(self) -> ast.Module:
        return ast.parse("".join(self._lines))

    def inner(self, tree: ast.FunctionDef) -> "Source":
        """Of a function that this one defines."""
        inner = copy.copy(self)
        inner.tree, inner.name = tree, tree.name
        inner.title = f"kernel '{self.kernel}', in '{tree.name}'"
        return inner

    def line_of(self, place: ast.AST) -> str:
        return f"{self.file}:{getattr(place, 'lineno', 0)}"

    def error(self, place: ast.AST, problem: str) -> UserError:
        text = self._lines[getattr(place, "lineno", 0) - 1].strip()
        return UserError(f"{self.line_of(place)}: {self.title}: {problem}\n    {text}")

    def place(self, tree: ast.AST) -> str:
        """For a message that goes into an artifact, which holds no path of this machine."""
        return f"{os.path.basename(self.file)}:{getattr(tree, 'lineno', 0)}: {self.title}"

    def fault(self, tree: ast.AST, problem: str) -> str:
        return f"{self.place(tree)}: `{ast.unparse(tree)}` {problem}"


def _holds(tree: ast.expr, start: tuple[Any, Any]) -> bool:
    return (tree.lineno, tree.col_offset) <= start < (tree.end_lineno, tree.end_col_offset)


def as_definition(tree: ast.Lambda) -> ast.FunctionDef:
    result = ast.copy_location(ast.Return(tree.body), tree.body)
    return ast.copy_location(ast.FunctionDef("<lambda>", tree.args, [result], []), tree)


def own_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """All within a function, but for the insides of the functions that it defines."""
    for child in ast.iter_child_nodes(tree):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.Lambda):
            yield from own_nodes(child)


def outer_names(function: Callable[..., object]) -> Mapping[str, Any]:
    enclosing = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            enclosing[name] = cell.cell_contents
    return ChainMap(enclosing, function.__globals__, vars(builtins))
