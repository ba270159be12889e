"""The functions and operators that a kernel may use."""

import ast
import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from ingot._kernels.values import (
    BOOL,
    INT,
    Unsupported,
    Value,
    apply,
    cast,
    literal,
    node,
    numeric,
    power,
    real,
    together,
)

Function = Callable[..., Value]


def truth(x: Value) -> Value:
    return cast(x, BOOL)


def choose(condition: Value, a: Value, b: Value) -> Value:
    a, b = together(a, b)
    return node("choose", a.type, truth(condition), a, b)


def _arithmetic(op: str) -> Function:
    return lambda a, b: apply(op, numeric(a), numeric(b))


def _on_bits(op: str) -> Function:
    def on_bits(*operands: Value) -> Value:
        if any(x.type.is_float for x in together(*operands)):
            raise Unsupported("the operator takes integers of one kind, and no floats")
        return apply(op, *(map(numeric, operands) if "shift" in op else operands))

    return on_bits


def _true_divide(a: Value, b: Value) -> Value:
    a, b = together(numeric(a), numeric(b))
    return apply("div", real(a), real(b))


def _on_reals(op: str) -> Function:
    return lambda x: apply(op, real(x))


def _to_integer(op: str) -> Function:
    return lambda x: cast(apply(op, x) if x.type.is_float else x, INT)


def _extreme(kind: str) -> Function:
    def pair(a: Value, b: Value) -> Value:
        a, b = together(a, b)
        return node(kind, a.type, a, b)

    return lambda a, b, *more: functools.reduce(pair, (a, b, *more))


def _magnitude_against_infinity(op: str) -> Function:
    return lambda x: apply(op, apply("abs", real(x)), literal(math.inf))


# For constants, and for anything else. Division that rounds down needs its place for an error.
OPERATORS: dict[type, tuple[Callable[..., object], Function]] = {
    ast.Add: (operator.add, _arithmetic("add")),
    ast.Sub: (operator.sub, _arithmetic("sub")),
    ast.Mult: (operator.mul, _arithmetic("mul")),
    ast.Div: (operator.truediv, _true_divide),
    ast.Pow: (lambda a, b: a**b if abs(b) < 1024 else math.pow(a, b), power),
    ast.BitAnd: (operator.and_, _on_bits("and")),
    ast.BitOr: (operator.or_, _on_bits("or")),
    ast.BitXor: (operator.xor, _on_bits("xor")),
    ast.LShift: (lambda a, b: a << min(b, 64), _on_bits("shift_left")),
    ast.RShift: (operator.rshift, _on_bits("shift_right")),
    ast.Invert: (operator.invert, _on_bits("not")),
    ast.USub: (operator.neg, lambda x: apply("neg", numeric(x))),
    ast.UAdd: (operator.pos, numeric),
}

COMPARISONS: dict[type, tuple[Callable[..., object], Function]] = {
    ast.Lt: (operator.lt, lambda a, b: apply("less", a, b)),
    ast.LtE: (operator.le, lambda a, b: apply("less_equal", a, b)),
    ast.Gt: (operator.gt, lambda a, b: apply("less", b, a)),
    ast.GtE: (operator.ge, lambda a, b: apply("less_equal", b, a)),
    ast.Eq: (operator.eq, lambda a, b: apply("equal", a, b)),
    ast.NotEq: (operator.ne, lambda a, b: apply("not_equal", a, b)),
}

_REAL = (
    "sqrt cbrt exp expm1 log1p erf erfc sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
)

FUNCTIONS: dict[object, Function] = {
    **{
        getattr(module, name): _on_reals(name)
        for name in _REAL.split()
        for module in (math, np)
        if hasattr(module, name)
    },
    **dict.fromkeys((abs, np.abs), lambda x: apply("abs", numeric(x))),
    **dict.fromkeys((math.fabs, np.fabs), _on_reals("abs")),
    **dict.fromkeys((pow, np.power), power),
    np.log: _on_reals("log"),
    **dict.fromkeys((math.isinf, np.isinf), _magnitude_against_infinity("equal")),
    **dict.fromkeys((math.isfinite, np.isfinite), _magnitude_against_infinity("less")),
    math.pow: lambda a, b: apply("pow", real(a), b),
    math.floor: _to_integer("floor"),
    math.ceil: _to_integer("ceil"),
    round: _to_integer("round"),
    np.floor: _on_reals("floor"),
    np.ceil: _on_reals("ceil"),
    np.rint: _on_reals("round"),
    np.round: lambda x: apply("round", x) if x.type.is_float else x,
    max: _extreme("larger"),
    min: _extreme("smaller"),
    np.maximum: lambda a, b: apply("max", a, b),
    np.minimum: lambda a, b: apply("min", a, b),
    np.where: choose,
}
