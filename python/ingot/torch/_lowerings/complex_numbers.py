"""Operators on complex tensors. No lowering for real ones ever sees such a tensor.

An operator that only moves or adds elements takes its real lowering, once for each part.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ingot.torch._complex import PART_TYPES, Complex, as_complex, each_part, stacked, unstacked
from ingot.torch._ir import Expr, Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import equal, exp, where
from ingot.torch._lowerings.functions.elementary import atan2, cos, hypot, natural_power, sin
from ingot.torch._lowerings.table import (
    COMPLEX_LOWERINGS,
    Lowering,
    Op,
    Type,
    aten,
    axes_of,
    lowers,
    prims,
)

lowers_complex = functools.partial(lowers, table=COMPLEX_LOWERINGS)

# These are linear, with real coefficients, in the arguments that hold elements. A name stands for
# an operator of ATen's and one of `prims`, with all their overloads unless it gives one.
_PARTWISE = frozenset(
    """
    _efficientzerotensor _neg_view _reshape_alias _to_copy _unsafe_index _unsafe_index_put
    _unsafe_view alias as_strided as_strided_copy as_strided_scatter broadcast_in_dim cat clone
    collapse collapse_view constant_pad_nd convert_element_type copy copy_strided cumsum detach
    diag_embed diagonal diagonal_backward diagonal_scatter empty empty_like empty_permuted
    empty_strided expand fill flip full full_like gather index index_add index_copy index_fill
    index_put index_select lift_fresh lift_fresh_copy masked_fill masked_scatter mean neg new_empty
    new_empty_strided new_full new_zeros permute put reflection_pad1d reflection_pad2d
    reflection_pad3d repeat replication_pad1d replication_pad2d replication_pad3d reshape rev roll
    scalar_tensor scatter.src scatter.value scatter_add select select_backward select_scatter slice
    slice_backward slice_scatter split split_dim split_with_sizes squeeze sum t take trace transpose
    tril triu unbind unfold unfold_backward unsafe_split unsafe_split_with_sizes unsqueeze
    view.default view_of where zero zeros zeros_like
    """.split()  # noqa: SIM905
)

# What the schemas of those call the arguments that hold elements.
_ELEMENTS = {
    *("self", "a", "b", "inp", "other", "tensors", "src", "source", "values"),
    *("s", "value", "fill_value", "grad_in", "grad_output"),
}


def has_complex(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return any(map(has_complex, x))
    return x.is_complex() if isinstance(x, torch.Tensor) else isinstance(x, complex | Complex)


def complex_lowering(target: Any, real_lowering: Lowering | None) -> Lowering | None:
    name = target.__name__
    is_partwise = (
        target.namespace in ("aten", "prims") and {name, name.partition(".")[0]} & _PARTWISE
    )
    if is_partwise and real_lowering is not None:
        return functools.partial(_partwise, target, real_lowering)
    return COMPLEX_LOWERINGS.get(target)


class _OpOnParts(Op):
    """The same call, with the type of its parts in place of each complex type."""

    def __init__(self, whole: Op) -> None:
        def type_of(x: Any) -> Type:
            given = whole.type_of(x)
            return Type(PART_TYPES.get(given.dtype, given.dtype), given.shape)

        vars(self).update(vars(whole), type_of=type_of)

    @property
    def dtype(self) -> str:
        return PART_TYPES.get(super().dtype, super().dtype)


def _parts(x: Any) -> Sequence[Any]:
    """Of a tensor, a number or a list of tensors, real or complex."""
    if isinstance(x, list):
        return [[_parts(item)[k] for item in x] for k in range(2)]
    if isinstance(x, ir.Value | Complex):
        return list(as_complex(x))
    return [x.real, x.imag] if isinstance(x, complex) else [x, 0]


def _partwise(target: Any, lowering: Lowering, op: Op, *args: Any, **kwargs: Any) -> Any:
    def on_part(k: int) -> Any:
        given = [
            _parts(x)[k] if declared.name in _ELEMENTS else x
            for x, declared in zip(args, target._schema.arguments, strict=False)
        ]
        if has_complex([given, list(kwargs.values())]):
            raise Unsupported("an argument must be real")
        return lowering(_OpOnParts(op), *given, **kwargs)

    re, im = on_part(0), on_part(1)
    if isinstance(re, list | tuple):
        return list(map(Complex, re, im))
    if op.dtype == "bool":
        return re.cast("bool") | im.cast("bool")
    # A conversion to another real type drops the imaginary part.
    return Complex(re, im) if op.dtype in PART_TYPES else re


def _promoted(op: Op, x: Any, dtype: str | None = None) -> Complex:
    """With parts of this type, or else of the result's."""
    return Complex(*(op.tensor(part, dtype or PART_TYPES[op.dtype]) for part in _parts(x)))


def _computed(
    op: Op, formula: Callable[..., Any], *operands: Any, dtype: str | None = None
) -> Complex:
    """The formula takes a Complex of Exprs for each operand, and gives a pair of Exprs."""

    def part(k: int, *x: Expr) -> Expr:
        return list(formula(*map(Complex, x[::2], x[1::2])))[k]

    parts = [part for x in operands for part in _promoted(op, x, dtype)]
    return Complex(*(ir.map(parts, functools.partial(part, k)) for k in range(2)))


def _pointwise(formula: Callable[..., Any], *operators: Any, dtype: str | None = None) -> None:
    lowers_complex(*operators)(lambda op, *x: _computed(op, formula, *x, dtype=dtype))


def _divided(a: Complex, b: Complex) -> Complex:
    """By Smith's method, which squares nothing, and so overflows only where PyTorch does."""
    is_flat = abs(b.re) >= abs(b.im)
    large, small = where(is_flat, b.re, b.im), where(is_flat, b.im, b.re)
    slope = where(equal(large, 0), small * 0, small / large)
    scale = 1 / where(equal(large, 0), abs(large), large + small * slope)
    return Complex(
        where(is_flat, a.re + a.im * slope, a.re * slope + a.im) * scale,
        where(is_flat, a.im - a.re * slope, a.im * slope - a.re) * scale,
    )


def _reciprocal(z: Complex) -> Complex:
    return _divided(Complex(z.re.literal(1), z.re.literal(0)), z)


def _exponential(z: Complex) -> Complex:
    size = exp(z.re)
    return Complex(size * cos(z.im), where(equal(z.im, 0), z.im, size * sin(z.im)))


def _function(name: str, z: Complex) -> Complex:
    return Complex(*ir.complex_function(name, *z))


def _logarithm(base: int, z: Complex) -> Complex:
    return Complex(*(part / math.log(base) for part in _function("log", z)))


_pointwise(operator.add, prims.add)
_pointwise(operator.sub, prims.sub)
_pointwise(operator.mul, prims.mul, aten.mul.Tensor, aten.mul.Scalar)
_pointwise(_divided, prims.div)
_pointwise(_reciprocal, prims.reciprocal)
_pointwise(_exponential, prims.exp)
_pointwise(lambda z: _exponential(each_part(lambda x: x * math.log(2), z)), prims.exp2)
_pointwise(
    lambda z: (z.re, -z.im), prims.conj, prims.conj_physical, aten._conj, aten._conj_physical
)
_pointwise(lambda re, im: (re.re, im.re), aten.complex.default)
_pointwise(lambda r, angle: (r.re * cos(angle.re), r.re * sin(angle.re)), aten.polar.default)

for _name in (
    *("sqrt", "expm1", "log", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("asin", "acos", "atan", "asinh", "acosh", "atanh"),
):
    _pointwise(functools.partial(_function, _name), getattr(prims, _name), dtype="float64")
_pointwise(lambda z: _reciprocal(_function("sqrt", z)), prims.rsqrt, dtype="float64")
_pointwise(functools.partial(_logarithm, 2), prims.log2, dtype="float64")
_pointwise(functools.partial(_logarithm, 10), prims.log10, dtype="float64")


def _measure(formula: Callable[[Expr, Expr], Expr], *operators: Any) -> None:
    lowers_complex(*operators)(lambda op, z: ir.map(list(z), formula))


_measure(lambda re, im: re, prims.real)
_measure(lambda re, im: im, prims.imag)
_measure(hypot, prims.abs)
_measure(lambda re, im: atan2(im, re), aten.angle.default)
_measure(lambda re, im: (abs(re) < math.inf) & (abs(im) < math.inf), prims.isfinite)

lowers_complex(aten.view_as_real.default)(lambda op, z: stacked(z, -1))
lowers_complex(aten.view_as_complex.default)(lambda op, x: unstacked(x, -1))
lowers_complex(aten.new_ones, aten.ones.default, aten.ones_like)(
    lambda op, *_: op.tensor(1, "int8")
)


@lowers_complex(prims.pow)
def _pow(op: Op, base: Any, exponent: Any) -> Complex:
    if exponent in range(1, 9):
        return _computed(op, lambda z: natural_power(z, int(exponent.real)), base)
    return _computed(op, lambda a, b: ir.complex_power(*a, *b), base, exponent, dtype="float64")


@lowers_complex(prims.eq)
def _equal(op: Op, *operands: Any) -> Value:
    dtype = next(x.re.dtype for x in operands if isinstance(x, Complex))
    a, b = (_promoted(op, x, dtype) for x in operands)
    return equal(a.re, b.re) & equal(a.im, b.im)


lowers_complex(prims.ne)(lambda op, a, b: ~_equal(op, a, b))


@lowers_complex(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default)
def _matmul(op: Op, a: Complex, b: Complex) -> Complex:
    return a.times(b, ir.matmul)


@lowers_complex(prims.prod)
def _prod(op: Op, z: Complex, dims: list[int], **_: Any) -> Complex:
    axes = axes_of(z.re, dims) if dims else []
    return Complex(
        *ir.reduce_together(list(z), axes, [1, 0], lambda a, b: list(Complex(*a) * Complex(*b)))
    )
