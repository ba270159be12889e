"""Typed expressions of a kernel, in the form that src/kernels/definition.cpp reads.

Types follow NumPy 2: a Python number is *weak*, and takes the type of the element that it meets.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ingot._dtypes import as_dtype

Json = dict[str, Any]

_MAX_OPERATIONS = 20_000


class Unsupported(Exception):
    """The reader adds the place in the source."""


@dataclass(frozen=True)
class Type:
    dtype: np.dtype[Any]
    weak: bool = False

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype.name

    @property
    def is_bool(self) -> bool:
        return self.dtype.name == "bool"


BOOL = Type(np.dtype(bool))
INT = Type(np.dtype(np.int64), weak=True)
FLOAT = Type(np.dtype(np.float64), weak=True)
FLOAT32 = Type(np.dtype(np.float32))
PYTHON_TYPES: dict[object, Type] = {bool: BOOL, int: INT, float: FLOAT}


def type_named(name: Any) -> Type:
    """Of `float`, `np.float32`, "float32" and the like."""
    if isinstance(name, type) and name in PYTHON_TYPES:
        return PYTHON_TYPES[name]
    try:
        dtype = as_dtype(name)
    except (TypeError, ValueError):
        dtype = np.dtype(object)
    if (
        name is None
        or not dtype.isnative
        or not any(x in dtype.name for x in ("bool", "int", "float"))
        or dtype.itemsize > 8
    ):
        raise Unsupported(f"{name!r} is not a type of number, such as 'float32'")
    return Type(dtype)


@dataclass(frozen=True)
class Value:
    type: Type
    json: Json
    constant: Any = None
    # It depends on nothing but the sizes of the arguments.
    is_size: bool = False
    # It reads no memory, and can't fail.
    is_pure: bool = True
    operations: int = 0
    # Of an element of a table of Python's floats, that of a table of a narrower type.
    rounded_to: "Callable[[Type], Value] | None" = None


def node(kind: str, result: Type, *operands: Value, **fields: Any) -> Value:
    json = {"kind": kind, "dtype": result.dtype.name, "operands": [x.json for x in operands]}
    is_arithmetic = kind in {"larger", "smaller"} or fields.get("op") in {"add", "sub", "mul"}
    divides = kind == "floor_divide" and (operands[1].constant or 0) > 0
    is_size = kind == "size" or ((is_arithmetic or divides) and all(x.is_size for x in operands))
    is_pure = kind != "load" and (divides or "message" not in fields)
    operations = bool(operands) + sum(x.operations for x in operands)
    if operations > _MAX_OPERATIONS:
        raise Unsupported("the expression grows too large; put parts of it into variables")
    is_pure = is_pure and all(x.is_pure for x in operands)
    return Value(result, json | fields, None, is_size, is_pure, operations)


def literal(number: Any, result: Type | None = None) -> Value:
    result = result or type_named(number.dtype if isinstance(number, np.generic) else type(number))
    try:
        with np.errstate(over="ignore"):
            stored = np.array(number, result.dtype)
    except (OverflowError, ValueError):
        raise Unsupported(f"{number} doesn't fit {result.dtype}") from None
    json = node("literal", result, bits=int.from_bytes(stored.tobytes(), "little")).json
    return Value(result, json, stored.item() if result.weak else stored[()], is_size=result == INT)


def cast(x: Value, result: Type) -> Value:
    if x.type.dtype == result.dtype:
        return replace(x, type=result, is_size=x.is_size and result == INT)
    if x.rounded_to and x.type.weak and result.is_float:
        return x.rounded_to(result)
    if x.constant is not None and x.type.weak:
        return literal(x.constant, result)
    return node("apply", result, x, op="cast")


def join(a: Type, b: Type) -> Type:
    """A type that holds both."""
    if a.weak and b.weak:
        return FLOAT if a.is_float or b.is_float else INT
    if a.weak or b.weak:
        weak, strong = (a, b) if a.weak else (b, a)
        if strong.is_float or strong.is_bool:
            return strong if strong.is_float else weak
        # A counter or a sum that started as 0 must not wrap at the width of an element.
        return strong if strong.dtype == np.uint64 and not weak.is_float else Type(weak.dtype)
    try:
        return Type(np.promote_types(a.dtype, b.dtype))
    except TypeError:
        raise Unsupported(f"{a.dtype} and {b.dtype} have no common type; convert one") from None


def together(*values: Value) -> list[Value]:
    """In one type. An integer that is written out takes that of the other side, if it fits."""
    types = [x.type for x in values]
    for x in values:
        if x.type == INT and x.constant is not None:
            fits = (
                t
                for t in types
                if t.dtype.kind in "iu"
                and not t.weak
                and np.iinfo(t.dtype).min <= x.constant <= np.iinfo(t.dtype).max
            )
            types[types.index(INT)] = next(fits, INT)
    common = types[0]
    for other in types[1:]:
        common = join(common, other)
    return [cast(x, common) for x in values]


def numeric(x: Value) -> Value:
    return cast(x, INT) if x.type.is_bool else x


def real(x: Value) -> Value:
    return x if x.type.is_float else cast(x, Type(FLOAT.dtype, x.type.weak))


def integer(x: Value, role: str) -> Value:
    if x.type.is_float:
        raise Unsupported(f"{role} must be an integer, but is {x.type.dtype}")
    return cast(x, INT)


def apply(op: str, *operands: Value) -> Value:
    same = together(*operands)
    is_comparison = op in {"less", "less_equal", "equal", "not_equal"}
    return node("apply", BOOL if is_comparison else same[0].type, *same, op=op)


def divide(kind: str, a: Value, b: Value, message: str) -> Value:
    a, b = together(numeric(a), numeric(b))
    wide = FLOAT32 if a.type.is_float and a.type.dtype.itemsize < 4 else a.type
    return cast(node(kind, wide, cast(a, wide), cast(b, wide), message=message), a.type)


def power(base: Value, exponent: Value) -> Value:
    if base.type.is_float or exponent.type.is_float:
        return apply("pow", base, exponent)
    if exponent.constant is None or not 0 <= exponent.constant < 2**31:
        raise Unsupported("an integer's exponent must be a constant from 0 up; use a float")
    base = numeric(base)
    return node("integer_power", base.type, base, number=int(exponent.constant))
