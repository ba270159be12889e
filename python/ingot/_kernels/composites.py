"""The functions that are made of several operations, and may use an operand more than once."""

import functools
import math
from collections.abc import Callable

import numpy as np

from ingot._kernels.functions import Function, choose, truth
from ingot._kernels.values import (
    BOOL,
    FLOAT32,
    INT,
    Type,
    Unsupported,
    Value,
    apply,
    cast,
    literal,
    node,
    numeric,
    real,
    together,
)

_ZERO, _INFINITY = literal(0), literal(math.inf)
# The defaults of `isclose`, in `math` and in NumPy.
_REL_TOL, _RTOL, _ATOL = literal(1e-9), literal(1e-5), literal(1e-8)


def _widened(function: Function) -> Function:
    """It gets floats of one type, which is float32 or float64."""

    @functools.wraps(function)
    def on_floats(*operands: Value) -> Value:
        same = [real(x) for x in together(*map(numeric, operands))]
        narrow = same[0].type
        result = function(*(cast(x, FLOAT32) if narrow.dtype.itemsize < 4 else x for x in same))
        return result if result.type.is_bool else cast(result, narrow)

    return on_floats


def _times(factor: float) -> Function:
    return lambda x, /: apply("mul", real(x), literal(factor))


def _logarithm(base: int) -> Function:
    """The nearest power of the base is taken out first, so that a power's own is exact."""

    def rough(x: Value) -> Value:
        return apply("mul", apply("log", x), literal(1 / math.log(base)))

    def logarithm(x: Value, /) -> Value:
        most = math.floor(-math.log(np.finfo(x.type.dtype).tiny, base))
        whole = _clip(apply("round", rough(x)), literal(-most), literal(most))
        return apply("add", whole, rough(apply("div", x, apply("pow", literal(base), whole))))

    return _widened(logarithm)


def _log(x: Value, base: Value | None = None, /) -> Value:
    logarithm = apply("log", real(x))
    return logarithm if base is None else apply("div", logarithm, apply("log", real(base)))


def _hypot(first: Value, /, *others: Value) -> Value:
    """A power of two scales the operands, so that no square overflows or vanishes."""
    sides = [apply("abs", x) for x in (first, *others)]
    largest = functools.reduce(lambda a, b: apply("max", a, b), sides)
    exponent = np.finfo(first.type.dtype).maxexp
    large, factor = 2.0 ** (exponent * 4 // 10), 2.0 ** (exponent * 7 // 10)
    up, down, one = (literal(x, first.type) for x in (factor, 1 / factor, 1.0))
    scale = choose(
        apply("less", literal(large), largest),
        down,
        choose(apply("less", largest, literal(1 / large)), up, one),
    )
    scaled = [apply("mul", x, scale) for x in sides]
    total = functools.reduce(lambda a, b: apply("add", a, b), (apply("mul", x, x) for x in scaled))
    is_infinite = functools.reduce(_either, (apply("equal", x, _INFINITY) for x in sides))
    return choose(is_infinite, _INFINITY, apply("div", apply("sqrt", total), scale))


def _either(a: Value, b: Value, /) -> Value:
    return apply("or", truth(a), truth(b))


def _both(a: Value, b: Value, /) -> Value:
    return apply("and", truth(a), truth(b))


def _is_nan(x: Value, /) -> Value:
    return apply("not_equal", x, x)


def _signbit(x: Value, /) -> Value:
    bits = node("apply", Type(np.dtype(f"i{x.type.dtype.itemsize}")), x, op="bitcast")
    return apply("less", bits, _ZERO)


def _copysign(x: Value, sign: Value, /) -> Value:
    return choose(_signbit(sign), apply("neg", apply("abs", x)), apply("abs", x))


def _sign(x: Value, /) -> Value:
    x = numeric(x)
    one = literal(1, x.type)
    otherwise = choose(apply("less", x, _ZERO), apply("neg", one), apply("abs", x))
    return choose(apply("less", _ZERO, x), one, otherwise)


def _trunc(x: Value, /) -> Value:
    if not x.type.is_float:
        return x
    return choose(apply("less", x, _ZERO), apply("ceil", x), apply("floor", x))


def _fmod(a: Value, b: Value, /) -> Value:
    """For integers NumPy gives 0 where the divisor is 0, as a divisor of 1 does."""
    a, b = together(numeric(a), numeric(b))
    return apply("fmod", a, b if b.type.is_float else choose(truth(b), b, literal(1)))


def _ignoring_nan(op: str) -> Function:
    return lambda a, b, /: choose(_is_nan(a), b, choose(_is_nan(b), a, apply(op, a, b)))


def _logaddexp(a: Value, b: Value, /) -> Value:
    gap = choose(apply("equal", a, b), _ZERO, apply("neg", apply("abs", apply("sub", a, b))))
    return apply("add", apply("max", a, b), apply("log1p", apply("exp", gap)))


def _clip(
    a: Value,
    a_min: Value | None = None,
    a_max: Value | None = None,
    *,
    min: Value | None = None,
    max: Value | None = None,
) -> Value:
    if not a:
        raise Unsupported("only the limits of `clip` may be None")
    for op, limit in ("max", a_min or min), ("min", a_max or max):
        a = apply(op, a, limit) if limit else a
    return a


def _is_within(a: Value, b: Value, tolerance: Callable[[Value, Value], Value]) -> Value:
    a, b = (real(x) for x in together(numeric(a), numeric(b)))
    sizes = apply("abs", a), apply("abs", b)
    is_near = apply("less_equal", apply("abs", apply("sub", a, b)), tolerance(*sizes))
    are_finite = apply("less", apply("max", *sizes), _INFINITY)
    return _either(apply("equal", a, b), _both(are_finite, is_near))


def _math_isclose(
    a: Value,
    b: Value,
    *,
    rel_tol: Value = _REL_TOL,
    abs_tol: Value = _ZERO,
) -> Value:
    return _is_within(
        a, b, lambda *sizes: apply("max", apply("mul", rel_tol, apply("max", *sizes)), abs_tol)
    )


def _numpy_isclose(
    a: Value,
    b: Value,
    rtol: Value = _RTOL,
    atol: Value = _ATOL,
    equal_nan: Value = _ZERO,
) -> Value:
    is_near = _is_within(a, b, lambda _, size: apply("add", atol, apply("mul", rtol, size)))
    return _either(is_near, _both(equal_nan, _both(_is_nan(a), _is_nan(b))))


COMPOSITES: dict[object, Function] = {
    **dict.fromkeys((math.log2, np.log2), _logarithm(2)),
    **dict.fromkeys((math.log10, np.log10), _logarithm(10)),
    **dict.fromkeys((math.exp2, np.exp2), lambda x, /: apply("pow", literal(2), real(x))),
    **dict.fromkeys((math.atan2, np.arctan2), _widened(lambda a, b, /: apply("atan2", a, b))),
    **dict.fromkeys((math.hypot, np.hypot), _widened(_hypot)),
    **dict.fromkeys((math.copysign, np.copysign), _widened(_copysign)),
    **dict.fromkeys((math.radians, np.radians, np.deg2rad), _times(math.pi / 180)),
    **dict.fromkeys((math.degrees, np.degrees, np.rad2deg), _times(180 / math.pi)),
    **dict.fromkeys((math.isnan, np.isnan), _is_nan),
    math.log: _log,
    math.fmod: _widened(_fmod),
    np.fmod: _fmod,
    math.trunc: lambda x, /: cast(x, INT),
    np.trunc: _trunc,
    np.sign: _sign,
    np.signbit: _widened(_signbit),
    np.square: lambda x, /: apply("mul", numeric(x), numeric(x)),
    np.fmax: _ignoring_nan("max"),
    np.fmin: _ignoring_nan("min"),
    np.logaddexp: _widened(_logaddexp),
    np.clip: _clip,
    math.isclose: _math_isclose,
    np.isclose: _numpy_isclose,
    np.logical_and: _both,
    np.logical_or: _either,
    np.logical_xor: lambda a, b, /: apply("xor", truth(a), truth(b)),
    np.logical_not: lambda x, /: apply("not", cast(x, BOOL)),
}
