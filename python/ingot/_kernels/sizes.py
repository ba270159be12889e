"""The text of a size, such as "n - k + 1". It is parsed, and never evaluated."""

import ast
import operator
import warnings
from collections.abc import Callable, Mapping

from ingot._kernels.values import INT, Unsupported, Value, apply, literal, node

MAX_SIZE = 2**31 - 1
_MAX_TEXT = 200
# Products of sums are multiplied out.
_MAX_OPERATIONS = 20

_FOLDED: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floor_divide": operator.floordiv,
    "larger": max,
    "smaller": min,
}
_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floor_divide"}

# A number, a name, or an operation and its two operands.
Size = int | str | tuple[str, "Size", "Size"]


def parse_size(text: int | str) -> Size:
    if isinstance(text, int) or text.isidentifier():
        return text
    problem = Unsupported(
        f"the size {text[:_MAX_TEXT]!r} must be made of names, whole numbers, +, -, *, min, max "
        "and // by a positive number"
    )

    def parsed(tree: ast.expr) -> Size:
        match tree:
            case ast.Name(name):
                return name
            case ast.Constant(int(number)) if type(number) is int and number <= MAX_SIZE:
                return number
            case ast.UnaryOp(ast.USub(), operand):
                return "sub", 0, parsed(operand)
            case ast.Call(ast.Name("min" | "max" as name), [left, right], []):
                return "larger" if name == "max" else "smaller", parsed(left), parsed(right)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                second = parsed(right)
                if not isinstance(op, ast.FloorDiv) or (isinstance(second, int) and second > 0):
                    return _OPERATORS[type(op)], parsed(left), second
        raise problem

    too_long = Unsupported(f"the size {text[:_MAX_TEXT]!r} is too long")
    if len(text) > _MAX_TEXT:
        raise too_long
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise problem from None
    if sum(isinstance(x, ast.BinOp | ast.Call) for x in ast.walk(tree)) > _MAX_OPERATIONS:
        raise too_long
    size = parsed(tree)
    if not names_in(size) and not 0 <= value_of(size, {}).constant <= MAX_SIZE:
        raise Unsupported(f"the size {text!r} is not from 0 to {MAX_SIZE}")
    return size


def names_in(size: Size) -> list[str]:
    if isinstance(size, tuple):
        return names_in(size[1]) + names_in(size[2])
    return [size] if isinstance(size, str) else []


def _combined(kind: str, a: Value, b: Value) -> Value:
    if a.constant is not None and b.constant is not None:
        return literal(_FOLDED[kind](a.constant, b.constant))
    return apply(kind, a, b) if kind in {"add", "sub", "mul"} else node(kind, INT, a, b)


def value_of(size: Size, dims: Mapping[str, Value]) -> Value:
    if isinstance(size, tuple):
        return _combined(size[0], value_of(size[1], dims), value_of(size[2], dims))
    return dims[size] if isinstance(size, str) else literal(size)


def solve(size: Size, given: Value, dims: dict[str, Value]) -> None:
    """If `size` tells one more of the dimensions, adds that. It may still differ from `given`."""
    if isinstance(size, str):
        dims.setdefault(size, given)
    unknown = [x for x in names_in(size) if x not in dims]
    if not isinstance(size, tuple) or len(unknown) != 1:
        return
    kind, left, right = size
    is_left = unknown[0] in names_in(left)
    inner, other = (left, value_of(right, dims)) if is_left else (right, value_of(left, dims))
    if kind == "add":
        solve(inner, _combined("sub", given, other), dims)
    elif kind == "sub":
        solve(inner, _combined("add" if is_left else "sub", other, given), dims)
    elif kind == "mul" and (other.constant or 0) > 0:
        solve(inner, _combined("floor_divide", given, other), dims)
    if unknown[0] in dims:
        dims[unknown[0]] = _combined("larger", dims[unknown[0]], literal(0))
