"""The windows and frequencies of signal processing that PyTorch has no decomposition for."""

import math
from typing import Any

from ingot.torch._ir import Size, Value, ir
from ingot.torch._lowerings.elementwise import where
from ingot.torch._lowerings.functions.elementary import cos
from ingot.torch._lowerings.table import Op, aten, lowers


def _phases(op: Op, length: Size, is_periodic: bool) -> Value:
    """From 0 to 1 across a window. A lone element is at the peak."""
    period = op.tensor(length if is_periodic else length - 1, "float64")
    phases = op.graph.iota(op.shape, 0).cast("float64") / period
    return where(op.tensor(length, "int64") > 1, phases, 0.5)


def _wave(phases: Value, harmonic: int) -> Value:
    return ir.map([phases * (2 * math.pi * harmonic)], cos)


@lowers(aten.bartlett_window)
def _bartlett(op: Op, length: Size, is_periodic: bool = True) -> Value:
    return 1 - abs(2 * _phases(op, length, is_periodic) - 1)


@lowers(aten.blackman_window)
def _blackman(op: Op, length: Size, is_periodic: bool = True) -> Value:
    phases = _phases(op, length, is_periodic)
    return 0.42 - 0.5 * _wave(phases, 1) + 0.08 * _wave(phases, 2)


@lowers(aten.hamming_window)
def _hamming(
    op: Op, length: Size, is_periodic: bool = True, alpha: float = 0.54, beta: float = 0.46
) -> Value:
    window = alpha - beta * _wave(_phases(op, length, is_periodic), 1)
    return where(op.tensor(length, "int64") > 1, window, 1)


@lowers(aten.fft_rfftfreq.default)
def _real_frequencies(op: Op, count: Size, spacing: Any) -> Value:
    duration = op.tensor(count, "float64") * op.tensor(spacing, "float64")
    return op.graph.iota(op.shape, 0).cast("float64") / duration


@lowers(aten.fft_fftfreq.default)
def _frequencies(op: Op, count: Size, spacing: Any) -> Value:
    duration = op.tensor(count, "float64") * op.tensor(spacing, "float64")
    cycles = op.graph.iota(op.shape, lambda i: (i[0] + count // 2) % count - count // 2)
    return cycles.cast("float64") / duration
