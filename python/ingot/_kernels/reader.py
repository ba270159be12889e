"""Reads a Python function into the JSON that src/kernels/definition.cpp takes.

Each `for` comes to count from 0, and `break`, `continue` and `return` become flags.
"""

import ast
import copy
import inspect
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ingot._kernels.calls import CallReader
from ingot._kernels.elements import row_of, wrong_rank
from ingot._kernels.expressions import Closure, as_number, negated
from ingot._kernels.iterables import iterable
from ingot._kernels.language import Buffer
from ingot._kernels.meanings import Array, is_same
from ingot._kernels.sizes import names_in, parse_size, value_of
from ingot._kernels.source import Source, own_nodes
from ingot._kernels.values import (
    BOOL,
    INT,
    Json,
    Type,
    Unsupported,
    Value,
    apply,
    cast,
    join,
    literal,
    node,
    type_named,
)
from ingot._kernels.writer import (
    Frame,
    Loop,
    Memory,
    assignment,
    read_only,
    statement,
    writes_memory,
)

# No name of the user's is a keyword.
_RESULT = "return"


def read_kernel(
    source: Source, parameters: Sequence[inspect.Parameter], outer: Mapping[str, Any]
) -> str:
    """A variable's type holds all its values, so the kernel is read until no type changes."""
    memory = Memory()
    try:
        while True:
            before = dict(memory.types)
            definition = _Reader(Frame(source, outer), memory).read(parameters)
            if memory.types == before:
                return json.dumps(definition)
    except RecursionError:
        raise source.error(source.tree, "its calls, branches or lists nest too deeply") from None


def _jumps(trees: Sequence[ast.AST]) -> set[type]:
    """The kinds of statement by which control may leave these."""
    found: set[type] = set()
    for tree in trees:
        if isinstance(tree, ast.FunctionDef | ast.expr):
            continue
        inner = _jumps(list(ast.iter_child_nodes(tree))) | {type(tree)}
        found |= inner & (
            {ast.Return}
            if isinstance(tree, ast.For | ast.While)
            else {ast.Return, ast.Break, ast.Continue}
        )
    return found


def _always_jumps(block: Sequence[ast.stmt]) -> bool:
    match block:
        case [*_, ast.If(_, body, otherwise)]:
            return _always_jumps(body) and _always_jumps(otherwise)
        case [*_, ast.While(ast.Constant(endless), body)]:
            return bool(endless) and ast.Break not in _jumps(body)
        case [*_, ast.Return() | ast.Break() | ast.Continue() | ast.Raise()]:
            return True
    return False


def _with_rest(tree: ast.stmt, rest: Sequence[ast.stmt]) -> ast.If | None:
    """An `if` of which one arm returns, with what follows it in the other. That needs no flag."""
    if not isinstance(tree, ast.If):
        return None
    whole = copy.copy(tree)
    if _always_jumps(tree.body):
        whole.orelse = [*tree.orelse, *rest]
    elif _always_jumps(tree.orelse):
        whole.body = [*tree.body, *rest]
    else:
        return None
    return whole


def _names_in_target(loop: ast.For) -> list[str]:
    return [x.id for x in ast.walk(loop.target) if isinstance(x, ast.Name)]


def _loop_variables(function: ast.AST) -> set[str]:
    loops = (x for x in own_nodes(function) if isinstance(x, ast.For))
    return {name for loop in loops for name in _names_in_target(loop)}


def _holds_closure(meaning: Any) -> bool:
    is_tuple = isinstance(meaning, tuple)
    return any(map(_holds_closure, meaning)) if is_tuple else isinstance(meaning, Closure)


class _Reader(CallReader):
    def read(self, parameters: Sequence[inspect.Parameter]) -> Json:
        dims: dict[str, Value] = {}
        for parameter in parameters:
            place = next(
                x
                for x in ast.walk(self.source.tree.args)
                if isinstance(x, ast.arg) and x.arg == parameter.name
            )
            with self.at(place):
                self._parameter(parameter, dims)
        self.frame.hidden_sizes = dims.keys() & _loop_variables(self.source.tree)
        visible = {name: x for name, x in dims.items() if name not in self.frame.hidden_sizes}
        self.frame.names = visible | self.frame.names
        self.frame.assignments.update(self.frame.names.keys())
        self.frame.loops.append(Loop(self.temporary(BOOL), self.temporary(BOOL)))
        self.set(self.frame.loops[0].skips, False)
        self._statements(self.source.tree.body)
        return {
            "name": self.source.name,
            "dims": list(dims),
            "argument_count": len(parameters),
            "buffers": [
                {
                    "name": x.name,
                    "dtype": x.type.dtype.name,
                    "shape": [size.json for size in x.shape],
                    "is_written": x.is_written,
                    "is_number": x.is_number,
                    "default": x.default and x.default.json,
                }
                | ({} if x.table is None else {"table": x.table.tobytes().hex()})
                for x in self.arrays
            ],
            "variables": [
                {"name": name, "dtype": self.types[name].dtype.name} for name in self.variables
            ],
            "body": self.block,
        }

    def _parameter(self, parameter: inspect.Parameter, dims: dict[str, Value]) -> None:
        name, annotation = parameter.name, parameter.annotation
        if parameter.kind not in {parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD}:
            raise Unsupported(f"the argument '{name}' must be a plain one, without a star")
        if annotation is parameter.empty or annotation is Buffer:
            raise Unsupported(
                f"the argument '{name}' needs a type, such as float or "
                'ingot.Buffer[("n",), "float32"]'
            )
        if isinstance(annotation, Buffer):
            sizes = [*map(parse_size, annotation.shape)]
            for dim in (x for size in sizes for x in names_in(size)):
                dims.setdefault(dim, node("size", INT, number=len(dims)))
            shape = tuple(value_of(size, dims) for size in sizes)
            self.frame.names[name] = self.add_array(name, Type(annotation.dtype), shape)
            return
        array = self.add_array(name, type_named(annotation), ())
        array.is_number = True
        if parameter.default is not parameter.empty:
            array.default = literal(parameter.default, array.type)
        self._assign_name(name, node("load", array.type, number=array.number))

    def read_helper(self, tree: ast.FunctionDef) -> Any:
        frame, last = self.frame, tree.body[-1]
        exits = [x for x in own_nodes(tree) if isinstance(x, ast.Return | ast.Raise)]
        parameters = {name for _, name in frame.assigned}
        with self.apart() as block:
            if isinstance(last, ast.Return) and sum(isinstance(x, ast.Return) for x in exits) == 1:
                self._statements(tree.body[:-1])
                with self.at(last):
                    frame.results.append(last.value and self.meaning(last.value))
            else:
                self._statements(tree.body)
        if exits and exits != [last]:
            self.block += self.zeroed(x for _, x in frame.assigned if x not in parameters)
            self.set(frame.loops[0].skips, False)
        self.block += block
        result = frame.results[-1] if frame.results else None
        if result is not None and not _always_jumps(tree.body):
            raise self.source.error(last, "it may end here without returning a value")
        if _holds_closure(result):
            raise self.source.error(last, "a helper can't return a function that a kernel defines")
        return result

    def _block(self, trees: Sequence[ast.stmt]) -> list[Json]:
        with self.apart() as block:
            self._statements(trees)
        return block

    def _statements(self, trees: Sequence[ast.stmt]) -> None:
        loops = self.frame.loops
        for position, tree in enumerate(trees):
            rest = trees[position + 1 :]
            whole = _with_rest(tree, rest) if len(self.frames) > 1 and len(loops) == 1 else None
            with self.at(tree):
                self._statement(whole or tree)
            if whole or isinstance(tree, ast.Return | ast.Break | ast.Continue):
                break
            if _jumps([tree]):
                if block := self._block(rest):
                    self.write("if", negated(loops[-1].skips), body=block)
                break

    def _statement(self, tree: ast.stmt) -> None:
        match tree:
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(ast.Call() as call):
                self.once(self.meaning(call), lambda x: x.is_pure)
            case ast.FunctionDef(name, decorator_list=[]):
                self._assign_name(name, self.closure(tree))
            case ast.Assign(targets, value):
                self._assign(targets, self.meaning(value))
            case ast.AnnAssign(ast.Name(name) as target, annotation, value) if value:
                declared = Type(type_named(self.meaning(annotation)).dtype)
                self.declared[self.frame.prefix + name] = declared
                self._assign([target], cast(self.value(value), declared))
            case ast.AugAssign():
                self._update(tree)
            case ast.Assert(test):
                self.write("assert", self.condition(test), message=self.source.fault(tree, "fails"))
            case ast.Raise():
                self.write("assert", literal(False), message=self.source.fault(tree, "is reached"))
            case ast.If():
                self._if(tree)
            case ast.For(orelse=[]) | ast.While(orelse=[]):
                self._loop(tree)
            case ast.Continue():
                self.set(self.frame.loops[-1].skips, True)
            case ast.Break():
                self._leave(self.frame.loops[-1:])
            case ast.Return(value):
                self._return(value and self.meaning(value))
            case _:
                raise Unsupported("this statement is not supported")

    def _leave(self, loops: list[Loop]) -> None:
        for loop in loops:
            self.set(loop.skips, True)
            self.set(loop.stops, True)

    def _return(self, meaning: Any) -> None:
        if meaning is not None and len(self.frames) == 1:
            raise Unsupported("a kernel returns nothing; write the result to a buffer")
        results = self.frame.results
        results.append(self.held(_RESULT, meaning))
        if not is_same(results[0], results[-1]):
            raise Unsupported(
                "each `return` must give the same kind: a number, a tuple of one length, the same "
                "buffer, or nothing"
            )
        self._leave(self.frame.loops)

    def _element(self, tree: ast.Subscript) -> Array:
        owner, index = self.subscript(tree)
        if isinstance(owner, tuple | np.ndarray):
            raise read_only(ast.unparse(tree.value))
        if not isinstance(owner, Array):
            raise Unsupported(f"`{ast.unparse(tree.value)}` is not a buffer")
        if len(index) != len(owner.shape):
            raise wrong_rank(owner, len(index))
        self.mark_written(owner)
        return row_of(owner, index)

    def _store(self, element: Array, value: Value, place: ast.AST) -> None:
        message = self.source.fault(place, "is out of range")
        stored = cast(value, element.type)
        self.write("store", *element.fixed, stored, number=element.number, message=message)

    def _update(self, tree: ast.AugAssign) -> None:
        target = tree.target
        if not isinstance(target, ast.Subscript):
            operands = self.values([target, tree.value])
            return self._assign([target], self.operate(tree.op, tree, *operands))
        element = self._element(target)
        (element, old), change = self.in_order(
            [lambda: (element, self.load(element, target)), lambda: self.value(tree.value)]
        )
        return self._store(element, self.operate(tree.op, tree, old, change), target)

    def _assign(self, targets: Sequence[ast.expr], meaning: Any) -> None:
        if not isinstance(meaning, Value) or len(targets) > 1:
            meaning = self.once(meaning)
        for target in targets:
            match target:
                case ast.Name(name):
                    self._assign_name(name, meaning)
                case ast.Subscript():
                    value, element = self.in_order(
                        [
                            lambda: as_number(meaning, "what is assigned"),
                            lambda: self._element(target),  # noqa: B023
                        ]
                    )
                    self._store(element, value, target)
                case ast.Tuple(items) | ast.List(items) if len(
                    parts := self.unpacked(meaning, target) or ()
                ) == len(items):
                    parts = parts if isinstance(meaning, tuple) else self.once(parts)
                    for item, part in zip(items, parts, strict=True):
                        self._assign([item], part)
                case _:
                    raise Unsupported(f"the value doesn't fit `{ast.unparse(target)}`")

    def _assign_name(self, name: str, meaning: Any) -> None:
        frame = self.frame
        frame.names[name] = meaning = self._named(name, meaning)
        if any(name in x and not is_same(x[name], meaning) for x in frame.around_loops):
            raise Unsupported(
                f"a loop can change the numbers in '{name}', but not which buffer or what kind of "
                "thing it is"
            )

    def _named(self, name: str, meaning: Any) -> Any:
        frame, known = self.frame, self.frame.names.get(name)
        variable = frame.prefix + name
        is_only = frame.assignments[name] == 1
        if not isinstance(meaning, Value):
            if isinstance(meaning, Array) and meaning.name.startswith("?"):
                meaning.name = variable
            return meaning if is_only else self.held(name, meaning)
        if isinstance(known, Array):
            raise Unsupported(f"'{name}' is a buffer; assign to its elements")
        # A size may also be given again under its own name, as in `n = len(x)`.
        is_alias = is_only or (known == meaning and variable not in self.variables)
        if meaning.is_size and is_alias and variable not in self.declared:
            return meaning
        if isinstance(known, Value) and variable not in self.variables:
            raise Unsupported(f"'{name}' is the name of a size; choose another")
        return self.held(name, meaning)

    def _reads_as_extreme(self, tree: ast.If) -> bool:
        """As a maximum or a minimum, an `if` can run as vectors."""
        match tree:
            case ast.If(
                ast.Compare(left, [ast.Gt() | ast.Lt() as op], [right]),
                [ast.Assign([ast.Name(name) as target], value)],
                [],
            ) if {ast.unparse(left), ast.unparse(right)} == {name, ast.unparse(value)}:
                with self.apart() as block:
                    old, new = self.value(target), self.value(value)
                if join(old.type, new.type) == old.type == new.type and not writes_memory(block):
                    grows = isinstance(op, ast.Gt) == (ast.unparse(right) == name)
                    self.block += block
                    self._assign(
                        [target], node("larger" if grows else "smaller", old.type, old, new)
                    )
                    return True
        return False

    def _if(self, tree: ast.If) -> None:
        if self._reads_as_extreme(tree):
            return
        frame, condition = self.frame, self.condition(tree.test)
        if self.decided(condition, tree.test):
            self._statements(tree.body if condition.constant else tree.orelse)
            return
        before = frame.names
        arms, endings = [], []
        for arm in tree.body, tree.orelse:
            frame.names = dict(before)
            arms.append(self._block(arm))
            endings += [] if _always_jumps(arm) else [frame.names]
        frame.names = {
            name: x
            for name, x in [*endings, before][0].items()
            if all(name in names and is_same(names[name], x) for names in endings)
        }
        self.write("if", condition, body=arms[0], otherwise=arms[1])

    def _loop_body(self, tree: ast.For | ast.While, loop: Loop) -> list[Json]:
        frame = self.frame
        outer, earlier = {*frame.names, _RESULT}, len(frame.assigned)
        frame.loops.append(loop)
        body = [assignment(loop.skips, False), *self._block(tree.body)]
        frame.loops.pop()
        own = [x for name, x in frame.assigned[earlier:] if name not in outer]
        return self.zeroed(own) + body if _jumps(tree.body) else body

    def _loop(self, tree: ast.For | ast.While) -> None:
        self.check_depth(1)
        frame, loop = self.frame, Loop(self.temporary(BOOL), self.temporary(BOOL))
        self.set(loop.stops, False)
        frame.around_loops.append(dict(frame.names))
        if isinstance(tree, ast.While):
            self._while(tree, loop)
        else:
            self._for(tree, loop)
        frame.names = frame.around_loops.pop()

    @staticmethod
    def _repeat(loop: Loop, condition: Value, body: list[Json]) -> Json:
        return statement("while", node("and", BOOL, negated(loop.stops), condition), body=body)

    def _while(self, tree: ast.While, loop: Loop) -> None:
        with self.apart() as test:
            condition = self.condition(tree.test)
        body = self._loop_body(tree, loop)
        if test:
            stop = assignment(loop.stops, True)
            body = [*test, statement("if", condition, body=body, otherwise=[stop])]
        self.block.append(self._repeat(loop, literal(True) if test else condition, body))

    def _for(self, tree: ast.For, loop: Loop) -> None:
        may_stop = bool(_jumps(tree.body) - {ast.Continue})
        steps = iterable(self, tree.iter)
        if steps.is_parallel and may_stop:
            raise Unsupported("a parallel loop can't be left with `break` or `return`")
        counters = [self.temporary(INT) for _ in steps.counts]
        with self.apart() as body:
            self._assign([tree.target], steps.at(*counters))
        body += self._loop_body(tree, loop)
        # A loop is named by the first variable that it sets, such as the index of `enumerate`.
        names = _names_in_target(tree) + [""] * len(counters)
        for counter, count, name in reversed(
            list(zip(counters, steps.counts, names, strict=False))
        ):
            label = {"name": name, "message": self.source.place(tree)}
            if may_stop:
                advance = assignment(counter, apply("add", counter, literal(1)))
                body = [
                    assignment(counter, literal(0)),
                    self._repeat(loop, apply("less", counter, count), [*body, advance]) | label,
                ]
            else:
                body = [
                    statement(
                        "parallel" if steps.is_parallel else "for",
                        count,
                        number=counter.json["number"],
                        body=body,
                        **label,
                    )
                ]
        self.block += body
