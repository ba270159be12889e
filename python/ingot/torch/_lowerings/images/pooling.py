"""Pooling and its gradients. The pooled axes are the last ones.

A gradient is a pooling too: each pixel sums over the few windows that may hold it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from ingot.torch._ir import Expr, Graph, Shape, Size, Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import equal, is_nan, where
from ingot.torch._lowerings.table import Lowering, Op, aten, each_axis, is_float, lowers


class Slide(NamedTuple):
    """The windows along one axis. Window `i` has the `taps` positions `start(i) + tap * step`, but
    ends before `end(i)` if there is that function."""

    count: Size
    taps: Size
    start: Callable[[Size], Size]
    step: int = 1
    end: Callable[[Size], Size] | None = None

    def position(self, i: Size, tap: Size) -> Size:
        return self.start(i) + tap * self.step

    def backwards(self) -> "Slide":
        return self._replace(start=lambda i: self.position(i, self.taps - 1), step=-self.step)


def _shape_of_windows(slides: Sequence[Slide]) -> Shape:
    return [slide.count for slide in slides] + [slide.taps for slide in slides]


def _positions(slides: Sequence[Slide], index: Sequence[Size]) -> list[Size]:
    return list(map(Slide.position, slides, index, index[len(slides) :]))


def _windows(x: Value, slides: Sequence[Slide], fill: Any) -> Value:
    """[leading axes..., windows..., taps...]"""
    first, shape = x.rank - len(slides), _shape_of_windows(slides)
    result = ir.view(
        x, x.shape[:first] + shape, lambda i: i[:first] + _positions(slides, i[first:]), fill
    )
    for k, slide in enumerate(slides):
        if slide.end:
            room = x.graph.iota(
                shape, lambda i, k=k, end=slide.end: end(i[k]) - _positions(slides, i)[k]
            )
            result = where(room > 0, result, fill)
    return result


def _over_taps(windows: Value, name: str, rank: int) -> Value:
    return ir.reduce(windows, name, list(range(-rank, 0)))


def _by_window(
    graph: Graph, slides: Sequence[Slide], formula: Callable[[list[Size]], Size]
) -> Value:
    return graph.iota([slide.count for slide in slides], formula)


def _lowest(dtype: str) -> Any:
    return -math.inf if is_float(dtype) else torch.iinfo(getattr(torch, dtype)).min


def _peak_positions(windows: Value, peaks: Value, positions: Value, rank: int) -> Value:
    """That of each window's last NaN, or else of its first largest element."""
    nowhere = torch.iinfo(getattr(torch, positions.dtype)).max

    def key(x: Expr, peak: Expr, position: Expr) -> Expr:
        return where(is_nan(x), ~position, where(equal(x, peak), position, nowhere))

    peaks = ir.unsqueeze(peaks, list(range(-rank, 0)))
    least = _over_taps(ir.map([windows, peaks, positions], key), "min", rank)
    return where(least < 0, ~least, least).cast("int64")


def _max_pool(x: Value, slides: Sequence[Slide]) -> list[Value]:
    x, rank = ir.widen(x), len(slides)
    lowest, sizes = _lowest(x.dtype), x.shape[-rank:]
    peaks = _over_taps(_windows(x, slides, lowest), "max", rank)
    # A view that two nodes read would be stored, so the second pass walks the other way.
    again = [slide.backwards() for slide in slides]
    positions = x.graph.iota(
        _shape_of_windows(again), lambda i: ir.linearize(_positions(again, i), sizes)
    )
    if ir.provably_le(math.prod(sizes), 1 << 30):
        positions = positions.cast("int32")
    found = _peak_positions(_windows(x, again, lowest), peaks, positions, rank)

    def first_inside(slide: Slide, i: Size) -> Size:
        return ir.max_size(slide.start(i), slide.start(i) % slide.step)

    # The padding ties with the lowest value, but is never chosen.
    first = _by_window(
        x.graph, slides, lambda i: ir.linearize(list(map(first_inside, slides, i)), sizes)
    )
    return [peaks, where(equal(peaks, lowest), first, found)]


def _max_pool_gradient(gradient: Value, indices: Value, holders: Sequence[Slide]) -> Value:
    """`holders` are the windows that may hold each pixel. The indices tell which of them do."""
    rank, sizes = len(holders), [slide.count for slide in holders]
    holders = [slide._replace(end=None) for slide in holders]
    own = gradient.graph.iota(_shape_of_windows(holders), lambda i: ir.linearize(i[:rank], sizes))
    terms = _windows(ir.widen(gradient), holders, 0)
    return _over_taps(where(equal(_windows(indices, holders, 0), own), terms, 0), "add", rank)


class _Axis(NamedTuple):
    """Windows of one size, at equal distances."""

    size: Size
    count: Size
    taps: int
    stride: int
    padding: int
    dilation: int

    def start(self, i: Size) -> Size:
        return i * self.stride - self.padding

    def windows(self) -> Slide:
        return Slide(self.count, self.taps, self.start, self.dilation)

    def holders(self) -> Slide:
        """For each pixel, the windows that span it, and perhaps one after those."""
        span = (self.taps - 1) * self.dilation + 1
        step = self.dilation // self.stride if self.dilation % self.stride == 0 else 1
        return Slide(
            self.size,
            -(-span // (self.stride * step)),
            lambda i: (i + self.padding - span) // self.stride + 1,
            step,
            (lambda i: (i + self.padding) // self.stride + 1) if span % self.stride else None,
        )

    def counted(self, i: Size, with_padding: bool) -> Size:
        margin = self.padding if with_padding else 0
        end = ir.min_size(self.start(i) + self.taps, self.size + margin)
        return end - ir.max_size(self.start(i), -margin)


def _axes(
    rank: int,
    sizes: Shape,
    counts: Shape,
    kernel: Any,
    stride: Any,
    padding: Any,
    dilation: Any = 1,
) -> list[_Axis]:
    numbers = [
        each_axis([x] if isinstance(x, int) else x, rank)
        for x in (kernel, stride or kernel, padding, dilation)
    ]
    return list(map(_Axis, sizes[-rank:], counts[-rank:], *numbers))


def _divided(x: Value, axes: Sequence[_Axis], with_padding: bool, divisor: int | None) -> Value:
    def counted(i: list[Size]) -> Size:
        return math.prod(axis.counted(at, with_padding) for axis, at in zip(axes, i, strict=True))

    if divisor is not None:
        return x / divisor
    return x / x.graph.iota([axis.count for axis in axes], counted).cast(x.dtype)


def _adaptive(size: Size, count: Size) -> Slide:
    """With its arguments swapped, it gives the windows that hold each pixel."""

    def start(i: Size) -> Size:
        return i * size // count

    def end(i: Size) -> Size:
        return ((i + 1) * size + count - 1) // count

    if size % count == 0:
        return Slide(count, size // count, start)
    if isinstance(size, int) and isinstance(count, int):
        return Slide(count, max(end(i) - start(i) for i in range(count)), start, 1, end)
    return Slide(count, size // count + 2, start, 1, end)


def _adaptive_slides(rank: int, sizes: Shape, counts: Shape) -> list[Slide]:
    if 0 in sizes[-rank:]:
        raise Unsupported("it pools an empty image")
    return list(map(_adaptive, sizes[-rank:], counts[-rank:]))


def _divided_by_areas(x: Value, slides: Sequence[Slide]) -> Value:
    def length(slide: Slide, i: Size) -> Size:
        return slide.end(i) - slide.start(i) if slide.end else slide.taps

    return x / _by_window(x.graph, slides, lambda i: math.prod(map(length, slides, i))).cast(
        x.dtype
    )


def _fractional_starts(op: Op, samples: Value, room: Size, count: Size) -> Value:
    """[leading axes..., windows], in the arithmetic of the samples' type, as PyTorch has it."""
    dtype, i = samples.dtype, op.graph.iota([count], 0)
    ratio = op.tensor(room, dtype) / op.tensor(ir.max_size(count - 1, 1), dtype)
    starts = ((i.cast(dtype) + samples) * ratio).cast("int64") - (samples * ratio).cast("int64")
    return where(i < op.tensor(count - 1, "int64"), starts, op.tensor(room, "int64"))


def _define_operators(rank: int) -> None:
    def named(name: str) -> Callable[[Lowering], Lowering]:
        return lowers(getattr(aten, name.format(f"pool{rank}d")).default)

    @named("max_{}_with_indices")
    def max_pool(op: Op, x: Value, *options: Any) -> list[Value]:
        return _max_pool(x, [y.windows() for y in _axes(rank, x.shape, op.shape, *options[:4])])

    @named("max_{}_with_indices_backward")
    def max_pool_backward(op: Op, gradient: Value, x: Value, *options: Any) -> Value:
        axes = _axes(rank, x.shape, gradient.shape, *options[:4])
        return _max_pool_gradient(gradient, options[-1], [axis.holders() for axis in axes])

    @named("avg_{}")
    def average_pool(op: Op, x: Value, *options: Any) -> Value:
        axes = _axes(rank, x.shape, op.shape, *options[:3])
        sums = _over_taps(_windows(ir.widen(x), [y.windows() for y in axes], 0), "add", rank)
        return _divided(sums, axes, *options[4:])

    @named("avg_{}_backward")
    def average_pool_backward(op: Op, gradient: Value, x: Value, *options: Any) -> Value:
        axes = _axes(rank, x.shape, gradient.shape, *options[:3])
        shares = _divided(ir.widen(gradient), axes, *options[4:])
        return _over_taps(_windows(shares, [axis.holders() for axis in axes], 0), "add", rank)

    @named("adaptive_max_{}")
    def adaptive_max_pool(op: Op, x: Value, sizes: Any) -> list[Value]:
        return _max_pool(x, _adaptive_slides(rank, x.shape, op.shape))

    @named("adaptive_max_{}_backward")
    def adaptive_max_pool_backward(op: Op, gradient: Value, x: Value, indices: Value) -> Value:
        return _max_pool_gradient(gradient, indices, _adaptive_slides(rank, indices.shape, x.shape))

    @named("_adaptive_avg_{}")
    def adaptive_average_pool(op: Op, x: Value, sizes: Any) -> Value:
        slides = _adaptive_slides(rank, x.shape, op.shape)
        return _divided_by_areas(_over_taps(_windows(ir.widen(x), slides, 0), "add", rank), slides)

    @named("_adaptive_avg_{}_backward")
    def adaptive_average_pool_backward(op: Op, gradient: Value, x: Value) -> Value:
        holders = _adaptive_slides(rank, gradient.shape, x.shape)
        slides = _adaptive_slides(rank, x.shape, gradient.shape)
        shares = _divided_by_areas(ir.widen(gradient), slides)
        return _over_taps(_windows(shares, holders, 0), "add", rank)

    @named("fractional_max_{}")
    def fractional_max_pool(op: Op, x: Value, kernel: Any, _: Any, samples: Value) -> list[Value]:
        leading, sizes, counts = x.shape[:-rank], x.shape[-rank:], op.shape[-rank:]
        kernel, first = each_axis(kernel, rank), len(leading)
        indices, flat = [], op.tensor(0, "int64")
        for k in range(rank):
            # In two dimensions, the first sample is for the last axis.
            column = 1 - k if rank == 2 else k
            own = ir.view(samples, [*leading, 1], lambda i, j=column: [0, *i[:first], j][-3:])
            starts = _fractional_starts(op, own, sizes[k] - kernel[k], counts[k])
            others = [first + axis for axis in range(2 * rank) if axis != k]
            indices.append(ir.unsqueeze(starts, others) + op.graph.iota(kernel, k))
            flat = flat * op.tensor(sizes[k], "int64") + indices[-1]
        windows = ir.widen(ir.gather(x, op.shape + kernel, lambda i: i[:first] + indices))
        peaks = _over_taps(windows, "max", rank)
        return [peaks, _peak_positions(windows, peaks, flat, rank)]

    @named("fractional_max_{}_backward")
    def fractional_max_pool_backward(op: Op, gradient: Value, x: Value, *options: Any) -> Value:
        first, terms = x.rank - rank, ir.widen(gradient)
        planes = op.graph.full([*x.shape[:first], math.prod(x.shape[first:])], 0, terms.dtype)
        sums = ir.scatter(planes, terms, lambda i: [*i[:first], options[-1]], "add")
        return ir.reshape(sums, x.shape)


_define_operators(2)
_define_operators(3)
