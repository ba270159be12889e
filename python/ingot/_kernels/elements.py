"""The elements and rows of buffers, tables and tuples."""

import ast
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingot._kernels.functions import choose
from ingot._kernels.meanings import Array, with_literals
from ingot._kernels.values import (
    BOOL,
    FLOAT,
    INT,
    Type,
    Unsupported,
    Value,
    apply,
    cast,
    integer,
    join,
    literal,
    node,
    type_named,
)
from ingot._kernels.writer import Writer

# Rows of more numbers than this are a matrix, even if a column has only integers.
_MAX_FIELDS = 8


def length(meaning: Any) -> Value | None:
    if isinstance(meaning, Array):
        return meaning.shape[0] if meaning.shape else None
    return literal(len(meaning)) if isinstance(meaning, tuple | np.ndarray) else None


def constants_in(meaning: Any) -> tuple[NDArray[Any], Type] | None:
    """Of tuples that hold constants alone, and nest evenly."""
    shape, leaves = [], [meaning]
    while leaves and all(isinstance(x, tuple) and len(x) == len(leaves[0]) for x in leaves):
        shape.append(len(leaves[0]))
        leaves = [x for row in leaves for x in row]
    if not all(isinstance(x, Value) and x.constant is not None for x in leaves):
        return None
    common = functools.reduce(join, dict.fromkeys(x.type for x in leaves) or [FLOAT])
    return np.array([x.constant for x in leaves], common.dtype).reshape(shape), common


def _are_records(rows: tuple[Any, ...]) -> bool:
    """Whether a table would turn a field of integers into floats."""
    if not rows or not isinstance(rows[0], tuple) or len(rows[0]) > _MAX_FIELDS:
        return False
    fields = [constants_in(field) for field in zip(*rows, strict=True)]
    return len({x[1].is_float for x in fields if x}) > 1


def _narrowed(integers: NDArray[Any]) -> NDArray[Any]:
    types = [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.int64]
    return next(x for x in map(integers.astype, types) if (x == integers).all())


def _checked(position: Value, size: Value) -> Value:
    """Only an index that is written out counts from the end."""
    position = integer(position, "an index")
    if position.constant is None:
        return position
    if size.constant is None:
        return apply("add", size, position) if position.constant < 0 else position
    if not -size.constant <= position.constant < size.constant:
        raise Unsupported(
            f"the index {position.constant} is out of range for a size of {size.constant}"
        )
    return literal(position.constant % size.constant)


def row_of(array: Array, index: Sequence[Value]) -> Array:
    if len(index) > len(array.shape):
        raise wrong_rank(array, len(index))
    fixed = (*array.fixed, *map(_checked, index, array.shape))
    return replace(array, shape=array.shape[len(index) :], fixed=fixed)


def wrong_rank(array: Array, count: int) -> Unsupported:
    return Unsupported(f"'{array.name}' has {len(array.shape)} axes, but is given {count} indices")


class ElementReader(Writer):
    def as_array(self, meaning: Any, name: str) -> Array | None:
        if isinstance(meaning, np.ndarray):
            native = type_named(meaning.dtype.newbyteorder("=")).dtype
            return replace(self.add_table(name, np.asarray(meaning, native)), name=name)
        if isinstance(meaning, tuple) and (found := constants_in(meaning)):
            elements, held = found
            table = self.add_table(name, _narrowed(elements) if held == INT else elements)
            return replace(table, name=name, type=held)
        return meaning if isinstance(meaning, Array) else None

    def load(self, element: Array, place: ast.AST) -> Value:
        message = self.source.fault(place, "is out of range")

        def load_from(array: Array) -> Value:
            return node("load", array.type, *element.fixed, number=array.number, message=message)

        value = cast(load_from(self.arrays[element.number]), element.type)
        if element.table is None or element.type != FLOAT:
            return value

        def rounded_to(result: Type) -> Value:
            assert element.table is not None
            with np.errstate(over="ignore"):
                return load_from(self.add_table(element.name, element.table.astype(result.dtype)))

        return replace(value, rounded_to=rounded_to)

    def item(self, owner: Any, index: Sequence[Value], name: str, place: ast.AST) -> Any:
        if isinstance(owner, tuple | np.ndarray) and index:
            position = _checked(index[0], literal(len(owner)))
            found = None
            if position.constant is not None:
                found = (with_literals(owner[position.constant]),)
            elif isinstance(owner, tuple) and (not constants_in(owner) or _are_records(owner)):
                position = self.once(position)
                below = apply("less", position, literal(len(owner)))
                self.write(
                    "assert",
                    node("and", BOOL, apply("less_equal", literal(0), position), below),
                    message=self.source.fault(place, "is out of range"),
                )
                found = (self._pick(owner, position, name, place),)
            if found:
                return self.item(found[0], index[1:], name, place) if index[1:] else found[0]
        array = self.as_array(owner, name)
        if array is None:
            raise Unsupported(f"`{name}` is not a buffer or a table, or has fewer axes")
        row = row_of(array, index)
        return row if row.shape else self.load(row, place)

    def _pick(self, items: tuple[Any, ...], position: Value, name: str, place: ast.AST) -> Any:
        if constants_in(items) and not _are_records(items):
            return self.item(items, [position], name, place)
        if all(isinstance(x, tuple) and len(x) == len(items[0]) for x in items):
            return tuple(self._pick(x, position, name, place) for x in zip(*items, strict=True))
        if not all(isinstance(x, Value) for x in items):
            raise Unsupported(
                f"`{name}` holds more than numbers, or rows of different lengths, so its index "
                "must be a constant"
            )

        def among(first: int, end: int) -> Any:
            middle = (first + end) // 2
            if middle == first:
                return items[first]
            is_early = apply("less", position, literal(middle))
            return choose(is_early, among(first, middle), among(middle, end))

        return among(0, len(items))

    def unpacked(self, meaning: Any, place: ast.AST) -> tuple[Any, ...] | None:
        """The items of a tuple, or of a row whose length is a constant."""
        count = length(meaning)
        if count is None or count.constant is None:
            return None
        if isinstance(meaning, tuple):
            return meaning
        self.spend(count.constant)
        name = ast.unparse(place)
        return tuple(self.item(meaning, [literal(i)], name, place) for i in range(count.constant))
