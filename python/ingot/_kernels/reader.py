"""Reads a Python function into the JSON that src/kernels/definition.cpp takes.

Each `for` comes to count from 0, and `break`, `continue` and `return` become flags.
"""

import ast
import inspect
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ingot._kernels.expressions import Array, ExpressionReader
from ingot._kernels.language import Buffer, alloc_buffer, grid, parallel
from ingot._kernels.source import Source
from ingot._kernels.values import (
    BOOL,
    INT,
    Json,
    Type,
    Unsupported,
    Value,
    apply,
    cast,
    divide,
    integer,
    join,
    literal,
    node,
    type_named,
)

_MAX_NESTED_LOOPS = 12


def read_kernel(
    source: Source, parameters: Sequence[inspect.Parameter], outer: Mapping[str, Any]
) -> str:
    """A variable's type holds all its values, so the kernel is read until no type changes."""
    types: dict[str, Type] = {}
    while True:
        before = dict(types)
        definition = _Reader(source, outer, types).read(parameters)
        if types == before:
            return json.dumps(definition)


def _statement(kind: str, *expressions: Value, **fields: Any) -> Json:
    return {"kind": kind, "expressions": [x.json for x in expressions], **fields}


def _set(variable: Value, value: Value | bool) -> Json:
    value = value if isinstance(value, Value) else literal(value)
    return _statement("assign", cast(value, variable.type), number=variable.json["number"])


def _jumps(trees: Sequence[ast.AST]) -> set[type]:
    """The kinds of statement by which control may leave these."""
    found: set[type] = set()
    for tree in trees:
        inner = _jumps(list(ast.iter_child_nodes(tree))) | {type(tree)}
        found |= inner & (
            {ast.Return}
            if isinstance(tree, ast.For | ast.While)
            else {ast.Return, ast.Break, ast.Continue}
        )
    return found


def _always_jumps(block: Sequence[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _always_jumps(last.body) and _always_jumps(last.orelse)
    return isinstance(last, ast.Return | ast.Break | ast.Continue)


@dataclass(frozen=True)
class _Loop:
    """Or the function itself."""

    skips: Value  # The rest of this iteration.
    stops: Value


class _Reader(ExpressionReader):
    def __init__(self, source: Source, outer: Mapping[str, Any], types: dict[str, Type]) -> None:
        super().__init__(source, outer)
        self.types = types
        self.declared: dict[str, Type] = {}
        self.variables: dict[str, int] = {}
        self.arrays: list[Array] = []
        self.loops: list[_Loop] = []
        self.assignments = Counter(
            x.id
            for x in ast.walk(source.tree)
            if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)
        )
        self.own_names = set(self.assignments)

    def read(self, parameters: Sequence[inspect.Parameter]) -> Json:
        dims: list[str] = []
        body = []
        for parameter in parameters:
            place = next(
                x
                for x in ast.walk(self.source.tree.args)
                if isinstance(x, ast.arg) and x.arg == parameter.name
            )
            with self.at(place):
                body += self._parameter(parameter, dims)
        for number, name in enumerate(dims):
            self.names.setdefault(name, node("size", INT, number=number))
        self.assignments.update(self.names.keys())
        self.loops.append(_Loop(self._temporary(BOOL), self._temporary(BOOL)))
        body += [_set(self.loops[0].skips, False), *self._block(self.source.tree.body)]
        return {
            "name": self.source.name,
            "dims": dims,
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
                for x in self.arrays
            ],
            "variables": [
                {"name": name, "dtype": self.types[name].dtype.name} for name in self.variables
            ],
            "body": body,
        }

    def _parameter(self, parameter: inspect.Parameter, dims: list[str]) -> list[Json]:
        name, annotation = parameter.name, parameter.annotation
        if parameter.kind not in {parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD}:
            raise Unsupported(f"the argument '{name}' must be a plain one, without a star")
        if annotation is parameter.empty or annotation is Buffer:
            raise Unsupported(
                f"the argument '{name}' needs a type, such as float or "
                'ingot.Buffer[("n",), "float32"]'
            )
        if isinstance(annotation, Buffer):
            dims.extend(
                dict.fromkeys(x for x in annotation.shape if isinstance(x, str) and x not in dims)
            )
            shape = (
                node("size", INT, number=dims.index(x)) if isinstance(x, str) else literal(x)
                for x in annotation.shape
            )
            self.names[name] = self._add_array(name, Type(annotation.dtype), tuple(shape))
            return []
        array = self._add_array(name, type_named(annotation), ())
        array.is_number = True
        if parameter.default is not parameter.empty:
            array.default = literal(parameter.default, array.type)
        return self._assign_name(name, node("load", array.type, number=array.number))

    def _add_array(self, name: str, element: Type, shape: tuple[Value, ...]) -> Array:
        self.arrays.append(Array(len(self.arrays), name, element, shape))
        return self.arrays[-1]

    def _variable(self, name: str, held: Type) -> Value:
        self.types[name] = self.declared.get(name) or join(self.types.get(name, held), held)
        return node(
            "variable",
            self.types[name],
            number=self.variables.setdefault(name, len(self.variables)),
        )

    def _temporary(self, held: Type) -> Value:
        name = f"?{len(self.variables)}"
        self.types[name] = held
        return self._variable(name, held)

    def _once(self, value: Value, block: list[Json]) -> Value:
        """The value as it is now, whatever changes later."""
        if value.is_size or value.constant is not None:
            return value
        block.append(_set(kept := self._temporary(value.type), value))
        return kept

    def _block(self, trees: Sequence[ast.stmt]) -> list[Json]:
        block: list[Json] = []
        for position, tree in enumerate(trees):
            with self.at(tree):
                block += self._read_statement(tree)
            if _jumps([tree]) and (rest := self._block(trees[position + 1 :])):
                block.append(_statement("if", apply("not", self.loops[-1].skips), body=rest))
            if _jumps([tree]):
                break
        return block

    def _read_statement(self, tree: ast.stmt) -> list[Json]:
        block: list[Json] = []
        match tree:
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Assign([ast.Name(name)], ast.Call() as call) if (
                self.meaning(call.func) is alloc_buffer
            ):
                block = self._allocate(name, call)
            case ast.Assign(targets, value):
                block = self._assign(targets, self.meaning(value))
            case ast.AnnAssign(ast.Name(name) as target, annotation, value) if value:
                self.declared[name] = Type(type_named(self.meaning(annotation)).dtype)
                block = self._assign([target], cast(self.value(value), self.declared[name]))
            case ast.AugAssign(target, op, value):
                block = self._assign(
                    [target], self.operate(op, tree, self.value(target), self.value(value))
                )
            case ast.Assert(test):
                block = [
                    _statement(
                        "assert", self.condition(test), message=self.source.fault(tree, "fails")
                    )
                ]
            case ast.If():
                block = self._if(tree)
            case ast.For(orelse=[]) | ast.While(orelse=[]):
                block = self._loop(tree)
            case ast.Continue():
                block = [_set(self.loops[-1].skips, True)]
            case ast.Break() | ast.Return(None | ast.Constant(None)):
                left = self.loops if isinstance(tree, ast.Return) else self.loops[-1:]
                block = [_set(flag, True) for loop in left for flag in (loop.skips, loop.stops)]
            case ast.Return():
                raise Unsupported("a kernel returns nothing; write the result to a buffer")
            case _:
                raise Unsupported("this statement is not supported")
        return block

    def _allocate(self, name: str, call: ast.Call) -> list[Json]:
        try:
            given = inspect.signature(alloc_buffer).bind(
                *map(self.meaning, call.args),
                **{x.arg or "": self.meaning(x.value) for x in call.keywords},
            )
        except TypeError:
            raise Unsupported("alloc_buffer takes a shape and a type") from None
        given.apply_defaults()
        sizes, dtype = given.args
        shape = sizes if isinstance(sizes, tuple) else (sizes,)
        if not all(isinstance(size, Value) and size.is_size for size in shape):
            raise Unsupported(
                "a local buffer's shape may depend only on the sizes of the arguments"
            )
        if self.assignments[name] > 1:
            raise Unsupported(f"the name '{name}' of a buffer can't be used for anything else")
        array = self.names[name] = self._add_array(name, Type(type_named(dtype).dtype), shape)
        return [_statement("clear", number=array.number)]

    def _assign(self, targets: Sequence[ast.expr], meaning: Any) -> list[Json]:
        block: list[Json] = []
        if isinstance(meaning, tuple):
            meaning = tuple(self._once(x, block) if isinstance(x, Value) else x for x in meaning)
        elif not isinstance(meaning, Value):
            hint = "; take its elements one by one" if isinstance(meaning, Array) else ""
            raise Unsupported(f"what is assigned is not a number{hint}")
        elif len(targets) > 1:
            meaning = self._once(meaning, block)
        for target in targets:
            if (
                isinstance(target, ast.Tuple)
                and isinstance(meaning, tuple)
                and len(target.elts) == len(meaning)
            ):
                for item, value in zip(target.elts, meaning, strict=True):
                    block += self._assign([item], value)
            elif isinstance(target, ast.Name) and isinstance(meaning, Value):
                block += self._assign_name(target.id, meaning)
            elif isinstance(target, ast.Subscript) and isinstance(meaning, Value):
                array, index = self.element(target)
                array.is_written = True
                block.append(
                    _statement(
                        "store",
                        *index,
                        cast(meaning, array.type),
                        number=array.number,
                        message=self.source.fault(target, "is out of range"),
                    )
                )
            else:
                raise Unsupported(f"the value doesn't fit `{ast.unparse(target)}`")
        return block

    def _assign_name(self, name: str, value: Value) -> list[Json]:
        known = self.names.get(name)
        if isinstance(known, Array):
            raise Unsupported(f"'{name}' is a buffer; assign to its elements")
        # A size may also be given again under its own name, as in `n = len(x)`.
        is_alias = self.assignments[name] == 1 or (known == value and name not in self.variables)
        if value.is_size and is_alias and name not in self.declared:
            self.names[name] = value
            return []
        if known is not None and name not in self.variables:
            raise Unsupported(f"'{name}' is the name of a size; choose another")
        variable = self.names[name] = self._variable(name, value.type)
        return [_set(variable, value)]

    def _if(self, tree: ast.If) -> list[Json]:
        match tree:
            # As a maximum or a minimum, it can run as vectors.
            case ast.If(
                ast.Compare(left, [ast.Gt() | ast.Lt() as op], [right]),
                [ast.Assign([ast.Name(name) as target], value)],
                [],
            ) if {ast.unparse(left), ast.unparse(right)} == {name, ast.unparse(value)}:
                old, new = self.value(target), self.value(value)
                if join(old.type, new.type) == old.type == new.type:
                    grows = isinstance(op, ast.Gt) == (ast.unparse(right) == name)
                    return self._assign(
                        [target], node("larger" if grows else "smaller", old.type, old, new)
                    )
        condition = self.condition(tree.test)
        before = self.names
        arms, endings = [], []
        for arm in tree.body, tree.orelse:
            self.names = dict(before)
            arms.append(self._block(arm))
            endings += [] if _always_jumps(arm) else [self.names]
        self.names = {
            name: x
            for name, x in [*endings, before][0].items()
            if all(name in names for names in endings)
        }
        return [_statement("if", condition, body=arms[0], otherwise=arms[1])]

    def _loop(self, tree: ast.For | ast.While) -> list[Json]:
        if len(self.loops) > _MAX_NESTED_LOOPS:
            raise Unsupported(f"loops nest at most {_MAX_NESTED_LOOPS} deep")
        loop = _Loop(self._temporary(BOOL), self._temporary(BOOL))
        may_stop = bool(_jumps(tree.body) - {ast.Continue})
        block = [_set(loop.stops, False)]
        before = dict(self.names)

        def read_body() -> list[Json]:
            self.loops.append(loop)
            outer = set(self.names)
            body = [_set(loop.skips, False), *self._block(tree.body)]
            if _jumps(tree.body):
                # Flags hide that these are set before each use, so they'd seem to be carried.
                own = [x for name, x in self.names.items() if name in self.variables.keys() - outer]
                body = [_set(x, literal(0, x.type)) for x in own if isinstance(x, Value)] + body
            self.loops.pop()
            self.names = before
            return body

        def repeat(condition: Value, body: list[Json]) -> Json:
            return _statement(
                "while", node("and", BOOL, apply("not", loop.stops), condition), body=body
            )

        if isinstance(tree, ast.While):
            return [*block, repeat(self.condition(tree.test), read_body())]

        callee, counts, values = self._ranges(tree.iter, block)
        if callee is parallel and may_stop:
            raise Unsupported("a parallel loop can't be left with `break` or `return`")
        counters = [self._temporary(INT) for _ in counts]
        current = tuple(value(counter) for value, counter in zip(values, counters, strict=True))
        body = self._assign([tree.target], current if callee is grid else current[0]) + read_body()
        for counter, count in reversed(list(zip(counters, counts, strict=True))):
            if may_stop:
                advance = _set(counter, apply("add", counter, literal(1)))
                body = [
                    _set(counter, literal(0)),
                    repeat(apply("less", counter, count), [*body, advance]),
                ]
            else:
                body = [
                    _statement(
                        "parallel" if callee is parallel else "for",
                        count,
                        number=counter.json["number"],
                        body=body,
                        message=self.source.place(tree),
                    )
                ]
        return block + body

    def _ranges(self, tree: ast.expr, block: list[Json]) -> tuple[Any, list[Value], list[Any]]:
        """What is called, and for each loop its count and what its variable is at a counter."""
        callee = self.meaning(tree.func) if isinstance(tree, ast.Call) else None
        if (
            not isinstance(tree, ast.Call)
            or tree.keywords
            or not any(callee is x for x in (range, parallel, grid))
        ):
            raise Unsupported("a loop runs over range(...), ingot.parallel(...) or ingot.grid(...)")
        items = [
            x
            for item in tree.args
            for x in (
                self.meaning(item.value) if isinstance(item, ast.Starred) else [self.value(item)]
            )
        ]
        bounds = [self._once(integer(x, "a loop's bound"), block) for x in items]
        if not 1 <= len(bounds) <= (_MAX_NESTED_LOOPS if callee is grid else 3):
            raise Unsupported(f"`{ast.unparse(tree.func)}` doesn't take {len(bounds)} bounds")
        if callee is grid or len(bounds) == 1:
            return callee, bounds, [lambda counter: counter] * len(bounds)

        start, stop, step = [*bounds, literal(1)][:3]
        if step.constant == 0:
            raise Unsupported("a loop's step can't be 0")
        behind, stride = apply("sub", start, stop), step
        if (step.constant or 0) < 0:
            behind, stride = apply("sub", stop, start), literal(-step.constant)
        count = apply(
            "neg",
            divide("floor_divide", behind, stride, self.source.fault(tree, "has a step of 0")),
        )
        return (
            callee,
            [self._once(count, block)],
            [lambda counter: apply("add", start, apply("mul", counter, step))],
        )
