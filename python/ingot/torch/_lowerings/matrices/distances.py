"""The p-norms of the differences between all pairs of rows, and their gradients."""

import math
from typing import Any

from ingot.torch._ir import Expr, Shape, Size, Value, ir
from ingot.torch._lowerings.elementwise import equal, minimum, sqrt, where
from ingot.torch._lowerings.table import Op, aten, lowers


def _pairs(a: Value, b: Value) -> list[Value]:
    return [ir.unsqueeze(ir.widen(a), [-2]), ir.unsqueeze(ir.widen(b), [-3])]


def _distances(a: Value, b: Value, p: float) -> Value:
    def term(x: Expr, y: Expr) -> Expr:
        d = abs(x - y)
        if p == 0:
            return minimum(ir.apply("ceil", [d]), 1)
        return d if p in (1, math.inf) else d * d if p == 2 else d**p

    if a.shape[-1] == 0:
        return a.graph.full([], 0, a.dtype)
    total = ir.reduce(ir.map(_pairs(a, b), term), "max" if p == math.inf else "add", [-1])
    return total if p in (0, 1, math.inf) else sqrt(total) if p == 2 else total ** (1 / p)


def _gradient_of_first(gradient: Value, a: Value, b: Value, p: float, distances: Value) -> Value:
    def term(x: Expr, y: Expr, g: Expr, distance: Expr) -> Expr:
        d = x - y
        if p == 2:
            return where(equal(distance, 0), 0, g * d / distance)
        signed = g * ((d > 0).cast(d.dtype) - (d < 0).cast(d.dtype))
        if p == 1:
            return signed
        if p == math.inf:
            return where(abs(d) < distance, 0, signed)
        return where(equal(d, 0) | equal(distance, 0), 0, signed * (abs(d) / distance) ** (p - 1))

    if p == 0:
        return a.graph.full([], 0, a.dtype)
    each_pair = [ir.unsqueeze(ir.widen(x), [-1]) for x in (gradient, distances)]
    return ir.sum(ir.map(_pairs(a, b) + each_pair, term), [-2])


@lowers(aten._cdist_forward.default)
def _cdist(op: Op, a: Value, b: Value, p: float, compute_mode: Any) -> Value:
    return _distances(a, b, p)


@lowers(aten._cdist_backward.default)
def _cdist_backward(
    op: Op, gradient: Value, a: Value, b: Value, p: float, distances: Value
) -> Value:
    if 0 in b.shape:
        return op.tensor(0, op.dtype)
    pairs = [*op.shape[:-1], b.shape[-2]]
    return _gradient_of_first(ir.reshape(gradient, pairs), a, b, p, ir.reshape(distances, pairs))


def _places_of_pairs(op: Op, rows: Size, count: Size) -> Value:
    """Where each pair of rows is in the list of the pairs i < j. A row with itself comes after."""

    def place(index: Shape) -> Size:
        i, j = ir.min_size(*index), ir.max_size(*index)
        return i * rows - i * (i + 1) // 2 + j - i - 1

    i, j = (op.graph.iota([rows, rows], axis) for axis in (0, 1))
    return where(equal(i, j), op.graph.dim_value(count), op.graph.iota([rows, rows], place))


@lowers(aten._pdist_forward.default)
def _pdist(op: Op, x: Value, p: float) -> Value:
    rows, (count,) = x.shape[0], op.shape
    square = ir.broadcast_to(_distances(x, x, p), [rows, rows])
    room = op.graph.full([count + 1], 0, square.dtype)
    places = _places_of_pairs(op, rows, count)
    return ir.slice(ir.scatter(room, square, lambda i: [places]), 0, 0, count)


@lowers(aten._pdist_backward.default)
def _pdist_backward(op: Op, gradient: Value, x: Value, p: float, distances: Value) -> Value:
    places = _places_of_pairs(op, x.shape[0], distances.shape[0])
    gradient, distances = (
        ir.take(ir.pad(y, [0], [1], 0), places, 0) for y in (gradient, distances)
    )
    return _gradient_of_first(gradient, x, x, p, distances)
