"""A function's syntax tree, and the places in it."""

import ast
import inspect
import os
from collections.abc import Callable

from ingot._errors import UserError


class Source:
    def __init__(self, function: Callable[..., object]) -> None:
        if not inspect.isfunction(function) or function.__name__ == "<lambda>":
            raise UserError(f"a kernel must be a function made with `def`, and not {function!r}")
        self.name = function.__name__
        self.file = function.__code__.co_filename
        try:
            lines, first_line = inspect.getsourcelines(function)
        except OSError:
            raise UserError(
                f"the source of the kernel '{self.name}' can't be read; "
                "define it in a file or a notebook"
            ) from None
        # Dedenting would fail on a comment or a string that starts further left.
        is_indented = lines[0][0].isspace()
        first = ast.parse("".join(["if 1:\n"] * is_indented + lines)).body[0]
        tree = first.body[0] if isinstance(first, ast.If) else first
        self._lines = dict(enumerate(lines, first_line))
        ast.increment_lineno(tree, first_line - 1 - is_indented)
        if not isinstance(tree, ast.FunctionDef):
            raise self.error(tree, "it must be a plain function")
        self.tree = tree

    def error(self, place: ast.AST, problem: str) -> UserError:
        line = getattr(place, "lineno", 0)
        return UserError(
            f"{self.file}:{line}: kernel '{self.name}': {problem}\n    {self._lines[line].strip()}"
        )

    def place(self, tree: ast.AST) -> str:
        """For a message that goes into an artifact, which holds no path of this machine."""
        return f"{os.path.basename(self.file)}:{getattr(tree, 'lineno', 0)}: kernel '{self.name}'"

    def fault(self, tree: ast.AST, problem: str) -> str:
        return f"{self.place(tree)}: `{ast.unparse(tree)}` {problem}"
