"""Reads calls. A helper's statements take the place of its call."""

import abc
import ast
import inspect
from typing import Any

import numpy as np

from ingot._errors import UserError
from ingot._kernels.composites import COMPOSITES
from ingot._kernels.cycles import cycle_through, recursion
from ingot._kernels.elements import constants_in, length
from ingot._kernels.expressions import Closure, ExpressionReader, Undefined, as_number
from ingot._kernels.functions import FUNCTIONS
from ingot._kernels.language import alloc_buffer
from ingot._kernels.meanings import Array, map_values, with_literals
from ingot._kernels.source import Source, outer_names, own_nodes
from ingot._kernels.splice import Defined, splice
from ingot._kernels.values import BOOL, Type, Unsupported, Value, cast, literal, type_named
from ingot._kernels.writer import Frame, Loop

# An argument of more operations is computed once, into a variable.
_MAX_COPIED = 16


def _entry(table: dict[object, Any], callee: Any) -> Any:
    """A callee need not be hashable."""
    return next((x for known, x in table.items() if known is callee), None)


def _signature(closure: Closure) -> inspect.Signature:
    given, kinds = closure.tree.args, inspect.Parameter
    groups: list[tuple[Any, list[Any]]] = [
        (kinds.POSITIONAL_ONLY, given.posonlyargs),
        (kinds.POSITIONAL_OR_KEYWORD, given.args),
        (kinds.VAR_POSITIONAL, [given.vararg]),
        (kinds.KEYWORD_ONLY, given.kwonlyargs),
        (kinds.VAR_KEYWORD, [given.kwarg]),
    ]
    return inspect.Signature(
        [
            inspect.Parameter(x.arg, kind, default=closure.defaults.get(x.arg, kinds.empty))
            for kind, group in groups
            for x in group
            if x
        ]
    )


def _bound(
    name: str, signature: inspect.Signature, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, Any]:
    try:
        given = signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise Unsupported(f"`{name}`: {error}") from None
    given.apply_defaults()
    if any(
        x.kind == x.VAR_KEYWORD and given.arguments[x.name] for x in signature.parameters.values()
    ):
        raise Unsupported(f"`{name}` would take keywords with `**`, which is not supported")
    return {name: with_literals(x) for name, x in given.arguments.items()}


def _is_helper(callee: Any) -> bool:
    """NumPy's own Python would only fail further in, at a line that isn't the user's."""
    if not inspect.isfunction(callee):
        return isinstance(callee, Closure)
    return (callee.__module__ or "").partition(".")[0] not in {"numpy", "ingot"}


def _is_cheap(x: Value) -> bool:
    return x.is_pure and x.operations <= _MAX_COPIED


class CallReader(ExpressionReader):
    @abc.abstractmethod
    def read_helper(self, tree: ast.FunctionDef) -> Any:
        """Reads the body of the innermost frame, and gives its result."""

    def held(self, name: str, meaning: Any) -> Any:
        """Puts a meaning's numbers into the variables of one of the frame's names."""

        def hold(x: Value, path: str) -> Value:
            self.frame.assigned.append((name, self.frame.prefix + name + path))
            return self.set(self.variable(self.frame.prefix + name + path, x.type), x)

        return map_values(meaning, hold)

    def callee(self, tree: ast.Call) -> Any:
        try:
            return self.meaning(tree.func)
        except Undefined as problem:
            callers = [x.source.name for x in self.frames]
            raise cycle_through(problem.name, callers, self.source) or problem from None

    def arguments(self, tree: ast.Call) -> tuple[tuple[Any, ...], dict[str, Any]]:
        given = self.meanings([*tree.args, *(x.value for x in tree.keywords)])
        count = len(given) - len(tree.keywords)
        keywords: dict[str, Any] = {}
        for keyword, meaning in zip(tree.keywords, given[count:], strict=True):
            if not keyword.arg and (not isinstance(meaning, dict) or meaning):
                raise Unsupported("`**` is not supported in a call; name each argument")
            keywords |= {keyword.arg: meaning} if keyword.arg else {}
        return given[:count], keywords

    def call(self, tree: ast.Call) -> Any:
        callee, name = self.callee(tree), ast.unparse(tree.func)
        callee = callee.__func__ if isinstance(callee, staticmethod) else callee
        if callee is alloc_buffer:
            given = _bound(name, inspect.signature(alloc_buffer), *self.arguments(tree))
            return self._allocate(given["shape"], given["dtype"])
        if isinstance(callee, Defined):
            given = _bound(name, callee._signature, *self.arguments(tree))
            return splice(self, callee, given, tree)
        function = self._built_in(callee, tree)
        if not function and inspect.ismethod(callee) and _is_helper(callee.__func__):
            return self._inline(callee.__func__, tree, with_literals(callee.__self__))
        if not function and _is_helper(callee):
            return self._inline(callee, tree)
        if not function:
            allocates = any(callee is x for x in (np.zeros, np.empty, np.ones, np.full))
            hint = "; use ingot.alloc_buffer(shape, type)" if allocates else ""
            raise Unsupported(f"a kernel can't call `{name}` here{hint}")
        arguments, keywords = self.arguments(tree)
        try:
            inspect.signature(function).bind(*arguments, **keywords)
        except TypeError:
            also = f" and the keywords {', '.join(keywords)}" if keywords else ""
            raise Unsupported(
                f"`{name}` doesn't take {len(arguments)} argument(s){also} in a kernel"
            ) from None
        if _entry(FUNCTIONS, callee):
            if keywords:
                raise Unsupported(f"`{name}` takes no keywords in a kernel")
            for x in arguments:
                as_number(x, f"an argument of `{name}`")
        elif _entry(COMPOSITES, callee) or callee is divmod:
            # These use an operand several times.
            def operand(x: Any) -> Any:
                given = (
                    x
                    if x is None and callee is np.clip
                    else as_number(x, f"an argument of `{name}`")
                )
                return self.once(given, _is_cheap)

            arguments = tuple(map(operand, arguments))
            keywords = {key: operand(x) for key, x in keywords.items()}
        return function(*arguments, **keywords)

    def _built_in(self, callee: Any, tree: ast.Call) -> Any:
        def size_of(x: Any, /) -> Value:
            if (count := length(x)) is None:
                raise Unsupported("`len` takes a buffer, a table or a tuple")
            return count

        def table(items: Any, /, dtype: Any = None) -> Any:
            if not isinstance(items, tuple) or not (found := constants_in(items)):
                raise Unsupported("an array in a kernel is made from a list of constants")
            element = found[1] if dtype is None else type_named(dtype)
            try:
                with np.errstate(over="ignore"):
                    return np.array(found[0].tolist(), element.dtype)
            except (OverflowError, ValueError) as error:
                raise Unsupported(str(error)) from None

        def convert(x: Any, /) -> Any:
            if isinstance(x, tuple) and issubclass(callee, np.generic):
                return table(x, callee)
            if isinstance(x, str):
                try:
                    return literal(callee(x))
                except (OverflowError, ValueError) as error:
                    raise Unsupported(str(error)) from None
            return cast(as_number(x, "what is converted"), type_named(callee))

        def divide(a: Value, b: Value, /) -> tuple[Value, Value]:
            return self.operate(ast.FloorDiv(), tree, a, b), self.operate(ast.Mod(), tree, a, b)

        if isinstance(callee, type) and (
            callee in {bool, int, float} or issubclass(callee, np.generic)
        ):
            return convert
        others: dict[object, Any] = {
            len: size_of,
            np.array: table,
            np.asarray: table,
            divmod: divide,
            np.finfo: lambda dtype, /: np.finfo(type_named(dtype).dtype),
            np.iinfo: lambda dtype, /: np.iinfo(type_named(dtype).dtype),
        }
        return _entry({**FUNCTIONS, **COMPOSITES, **others}, callee)

    def _allocate(self, sizes: Any, dtype: Any) -> Array:
        shape = sizes if isinstance(sizes, tuple) else (sizes,)
        if not all(isinstance(size, Value) and size.is_size for size in shape):
            raise Unsupported(
                "a local buffer's shape may depend only on the sizes of the arguments"
            )
        array = self.add_array(f"?{len(self.arrays)}", Type(type_named(dtype).dtype), shape)
        self.write("clear", number=array.number)
        return array

    def _frame_for(self, callee: Any, tree: ast.Call) -> Frame:
        if isinstance(callee, Closure):
            source, outer = callee.frame.source.inner(callee.tree), callee.frame.outer
        else:
            # Code compares equal across files.
            key = callee.__code__, callee.__code__.co_filename
            if key not in self.memory.sources:
                self.memory.sources[key] = Source(callee, self.source.kernel)
            source, outer = self.memory.sources[key], outer_names(callee)
        function = callee.tree.args if isinstance(callee, Closure) else callee
        for position, caller in enumerate(self.frames):
            if caller.function is function:
                raise recursion([*(x.source.name for x in self.frames[position:]), source.name])
        # Each call has variables of its own, which must keep their names in the next reading.
        site = self.frame.prefix, tree
        if site not in self.memory.prefixes:
            self.memory.calls[source.name] += 1
            count = self.memory.calls[source.name]
            self.memory.prefixes[site] = f"{source.name}{f'#{count}' * (count > 1)}."
        enclosing = callee.frame if isinstance(callee, Closure) else None
        return Frame(source, outer, function, self.memory.prefixes[site], enclosing)

    def _inline(self, callee: Any, tree: ast.Call, *owner: Any) -> Any:
        signature = (
            _signature(callee)
            if isinstance(callee, Closure)
            else inspect.signature(callee, follow_wrapped=False)
        )
        arguments, keywords = self.arguments(tree)
        given = _bound(ast.unparse(tree.func), signature, (*owner, *arguments), keywords)
        caller = self.source
        try:
            frame = self._frame_for(callee, tree)
            self.spend(sum(1 for _ in own_nodes(frame.source.tree)))
            self.frames.append(frame)
            # The caller's variables can't change meanwhile, but its buffers can.
            for name, meaning in given.items():
                changes = name in frame.assignments
                frame.names[name] = self.held(name, meaning) if changes else self._passed(meaning)
            frame.assignments.update(given.keys())
            frame.loops.append(Loop(self.temporary(BOOL), self.temporary(BOOL)))
            result = self.read_helper(frame.source.tree)
        except UserError as error:
            raise UserError(f"{error}\n  called at {caller.line_of(tree)}") from None
        self.frames.pop()
        return result

    def _passed(self, meaning: Any) -> Any:
        def passed(x: Value, _: str) -> Value:
            return x if _is_cheap(x) else self.set(self.temporary(x.type), x)

        return map_values(meaning, passed)
