"""What a `for` runs over."""

import ast
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ingot._kernels.calls import CallReader
from ingot._kernels.elements import length
from ingot._kernels.expressions import as_number
from ingot._kernels.language import grid, parallel
from ingot._kernels.values import INT, Unsupported, Value, apply, divide, integer, literal, node
from ingot._kernels.writer import MAX_NESTED_LOOPS


@dataclass(frozen=True)
class Iterable:
    """Nested loops that count from 0."""

    counts: list[Value]
    # What the target gets, from the counters.
    at: Callable[..., Any]
    is_parallel: bool = False


def iterable(reader: CallReader, tree: ast.expr) -> Iterable:
    match tree, reader.callee(tree) if isinstance(tree, ast.Call) else None:
        case ast.Call(keywords=[]) as call, callee if any(
            callee is x for x in (range, parallel, grid)
        ):
            return _counted(reader, call, callee)
        case ast.Call(args=[source], keywords=[]), callee if callee is reversed:
            inner = _single(reader, source)
            last = apply("sub", inner.counts[0], literal(1))
            return Iterable(inner.counts, lambda i: inner.at(apply("sub", last, i)))
        case (
            ast.Call(args=[source, start], keywords=[])
            | ast.Call(args=[source], keywords=[ast.keyword("start", start)]),
            callee,
        ) if callee is enumerate:
            inner = _single(reader, source)
            first = _bound(reader, reader.value(start))
            return Iterable(inner.counts, lambda i: (apply("add", first, i), inner.at(i)))
        case ast.Call(args=[source], keywords=[]), callee if callee is enumerate:
            inner = _single(reader, source)
            return Iterable(inner.counts, lambda i: (i, inner.at(i)))
        case (
            ast.Call(args=[_, *_], keywords=[] | [ast.keyword("strict", ast.Constant())]) as call,
            callee,
        ) if callee is zip:
            return _zipped(reader, call)
    owner = reader.once(reader.meaning(tree))
    if (count := length(owner)) is None:
        raise Unsupported(
            "a loop runs over range(...), ingot.parallel(...), ingot.grid(...), a buffer, a table "
            "or a tuple, or `enumerate`, `reversed` or `zip` of those"
        )
    return Iterable([count], lambda i: reader.item(owner, [i], ast.unparse(tree), tree))


def _single(reader: CallReader, tree: ast.expr) -> Iterable:
    inner = iterable(reader, tree)
    if len(inner.counts) > 1 or inner.is_parallel:
        raise Unsupported(f"a loop must run over `{ast.unparse(tree)}` directly")
    return inner


def _bound(reader: CallReader, meaning: Any) -> Value:
    role = "a loop's bound"
    return reader.once(integer(as_number(meaning, role), role))  # type: ignore[no-any-return]


def _zipped(reader: CallReader, tree: ast.Call) -> Iterable:
    inner = [_single(reader, x) for x in tree.args]
    counts = [x.counts[0] for x in inner]

    def extreme(kind: str) -> Value:
        return functools.reduce(lambda a, b: a if a == b else node(kind, INT, a, b), counts)

    if tree.keywords and reader.condition(tree.keywords[0].value).constant:
        least = node("larger", INT, extreme("smaller"), literal(0))
        message = reader.source.fault(tree, "has arguments of different lengths")
        reader.write("assert", apply("less_equal", extreme("larger"), least), message=message)
    return Iterable([extreme("smaller")], lambda i: tuple(x.at(i) for x in inner))


def _counted(reader: CallReader, tree: ast.Call, callee: Any) -> Iterable:
    bounds = [_bound(reader, x) for x in reader.meanings(tree.args)]
    if not 1 <= len(bounds) <= (MAX_NESTED_LOOPS if callee is grid else 3):
        raise Unsupported(f"`{ast.unparse(tree.func)}` doesn't take {len(bounds)} bounds")
    if callee is grid:
        return Iterable(bounds, lambda *counters: counters)
    if len(bounds) == 1:
        return Iterable(bounds, lambda counter: counter, callee is parallel)

    start, stop, step = [*bounds, literal(1)][:3]
    if step.constant == 0:
        raise Unsupported("a loop's step can't be 0")
    behind, stride = apply("sub", start, stop), step
    if (step.constant or 0) < 0:
        behind, stride = apply("sub", stop, start), literal(-step.constant)
    message = reader.source.fault(tree, "has a step of 0")
    count = apply("neg", divide("floor_divide", behind, stride, message))
    return Iterable(
        [reader.once(count)],
        lambda counter: apply("add", start, apply("mul", counter, step)),
        callee is parallel,
    )
