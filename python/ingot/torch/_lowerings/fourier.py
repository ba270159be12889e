"""Discrete Fourier transforms. All of torch.fft, stft and istft come down to these three."""

import math
from collections.abc import Sequence
from typing import Any

from ingot.torch._complex import Complex, each_part, stacked, unstacked
from ingot.torch._ir import Shape, Value, ir
from ingot.torch._lowerings.complex_numbers import lowers_complex
from ingot.torch._lowerings.elementwise import equal, sqrt
from ingot.torch._lowerings.table import Op, along, aten, is_at_most

# On one core, longer transforms take 3 to 7 times as long as MKL's. Below this count of elements
# that is too little time to matter.
_LONGEST = 16
_FEW_ELEMENTS = 2**14


def _check_speed(op: Op, shape: Shape, dims: Sequence[int]) -> None:
    is_short = all(is_at_most(shape[dim], _LONGEST) for dim in dims)
    if not is_short and not is_at_most(math.prod(shape), _FEW_ELEMENTS):
        op.prefer_eager("PyTorch's FFT is faster for a tensor that may be this large")


def _transformed(x: Value | Complex, dims: Sequence[int], is_forward: bool) -> Any:
    def along_one(x: Value | Complex, dim: int) -> Complex:
        x = each_part(lambda part: ir.move_axis(part, dim, -1), x)
        parts = stacked(x, -2) if isinstance(x, Complex) else ir.unsqueeze(x, [-2])
        z = unstacked(ir.fourier_transform(parts, is_forward), -2)
        return Complex(*(ir.move_axis(part, -1, dim) for part in z))

    for dim in dims:
        x = along_one(x, dim)
    return x


def _normalized(op: Op, x: Value | Complex, lengths: Shape, normalization: int) -> Any:
    """0 leaves it, 1 divides by the root of the count of points, and 2 by that count."""
    if normalization == 0:
        return x
    count = op.tensor(math.prod(lengths), "float64")
    scale = 1 / (sqrt(count) if normalization == 1 else count)
    return each_part(lambda part: part * scale.cast(part.dtype), x)


@lowers_complex(aten._fft_c2c.default)
def _complex_to_complex(
    op: Op, z: Complex, dims: Sequence[int], normalization: int, is_forward: bool
) -> Any:
    _check_speed(op, op.shape, dims)
    lengths = [op.shape[dim] for dim in dims]
    return _normalized(op, _transformed(z, dims, is_forward), lengths, normalization)


@lowers_complex(aten._fft_r2c.default)
def _real_to_complex(op: Op, x: Value, dims: Sequence[int], normalization: int, _: bool) -> Any:
    *others, last = dims
    _check_speed(op, x.shape, dims)
    lengths = [x.shape[dim] for dim in dims]
    kept = each_part(
        lambda part: ir.slice(part, last, 0, op.shape[last]), _transformed(x, [last], True)
    )
    return _normalized(op, _transformed(kept, others, True), lengths, normalization)


@lowers_complex(aten._fft_c2r.default)
def _complex_to_real(op: Op, z: Complex, dims: Sequence[int], normalization: int, _: Any) -> Any:
    *others, last = dims
    _check_speed(op, op.shape, dims)
    lengths = [op.shape[dim] for dim in dims]
    count = lengths[-1] // 2 + 1
    op.graph.require_le(count, z.re.shape[last], "a spectrum is too short")
    # Each frequency but the two ends stands for its mirror image too, whose real part is the same.
    twice = op.graph.iota([count], lambda i: 2 * i[0])
    is_end = equal(twice, 0) | equal(twice, op.tensor(lengths[-1], "int64"))
    weights = along((2 - is_end.cast("int64")).cast(op.dtype), last % z.re.rank, z.re.rank)
    half = _transformed(each_part(lambda part: ir.slice(part, last, 0, count), z), others, False)
    whole = each_part(lambda part: ir.view(part * weights, op.shape, lambda i: i, 0), half)
    return _normalized(op, _transformed(whole, [last], False).re, lengths, normalization)
