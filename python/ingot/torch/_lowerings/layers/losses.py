"""Losses whose targets are the numbers of classes."""

from typing import Any

from ingot.torch._ir import Size, Value, ir
from ingot.torch._lowerings.axes.reductions import require_all
from ingot.torch._lowerings.elementwise import equal, maximum, not_equal, where
from ingot.torch._lowerings.moves.indexing import take_along
from ingot.torch._lowerings.moves.movement import at_least_1d
from ingot.torch._lowerings.table import Op, along, aten, lowers

_NONE, _MEAN, _SUM = range(3)


def _batched(x: Value) -> Value:
    """The classes are along axis 1."""
    return ir.unsqueeze(x, list(range(2 - x.rank)))


def _for_each_sample(x: Value) -> Value:
    """One number for each sample, or one for all, to be broadcast over the classes."""
    return ir.unsqueeze(at_least_1d(x), [1])


def _total(x: Value) -> Value:
    return ir.sum(x, list(range(x.rank)))


def _is_class(x: Value, labels: Value) -> Value:
    # A vector holds twice as many of these as of int64.
    classes = along(x.graph.iota([x.shape[1]], 0), 1, x.rank)
    return equal(classes.cast("int32"), labels.cast("int32"))


def _weights_of(op: Op, labels: Value, weights: Value | None, dtype: str) -> Value:
    return op.tensor(1 if weights is None else ir.take(at_least_1d(weights), labels, 0), dtype)


def _labels(op: Op, target: Value, ignored: Size) -> tuple[Value, Value]:
    """With whether each one counts. Those that don't are 0."""
    labels = _for_each_sample(target).cast("int64")
    counts = not_equal(labels, op.tensor(ignored, "int64"))
    return where(counts, labels, 0), counts


@lowers(aten.nll_loss_forward.default, aten.nll_loss2d_forward.default)
def _nll_loss(
    op: Op, x: Value, target: Value, weights: Value | None, reduction: int, ignored: Size
) -> list[Value]:
    labels, counts = _labels(op, target, ignored)
    picked = ir.widen(take_along(_batched(x), 1, labels))
    weights = where(counts, _weights_of(op, labels, weights, picked.dtype), 0)
    losses, total_weight = where(counts, -picked * weights, 0), _total(weights)
    if reduction == _NONE:
        return [
            ir.reshape(losses, op.shape),
            total_weight if x.rank == 1 else op.tensor(0, x.dtype),
        ]
    return [_total(losses) / total_weight if reduction == _MEAN else _total(losses), total_weight]


@lowers(aten.nll_loss_backward.default, aten.nll_loss2d_backward.default)
def _nll_loss_backward(
    op: Op,
    gradient: Value,
    x: Value,
    target: Value,
    weights: Value | None,
    reduction: int,
    ignored: Size,
    total_weight: Value,
) -> Value:
    """It is a map rather than a scatter, so that it fuses with the softmax's gradient."""
    labels, counts = _labels(op, target, ignored)
    require_all(
        (labels >= 0) & (labels < op.tensor(x.shape[min(x.rank - 1, 1)], "int64")),
        "a target is out of range",
    )
    gradient = ir.widen(_for_each_sample(gradient) if gradient.rank else gradient)
    gradient = gradient / ir.widen(total_weight) if reduction == _MEAN else gradient
    slopes = where(counts, -gradient * _weights_of(op, labels, weights, gradient.dtype), 0)
    return ir.reshape(where(_is_class(_batched(x), labels), slopes, 0), op.shape)


def _margin_scale(op: Op, x: Value, reduction: int) -> Value:
    """A margin loss is a mean over the classes."""
    samples, classes = x.shape
    return 1 / op.tensor(samples * classes if reduction == _MEAN else classes, x.dtype)


@lowers(aten.multi_margin_loss_backward.default)
def _multi_margin_backward(
    op: Op,
    gradient: Value,
    x: Value,
    target: Value,
    p: int,
    margin: Any,
    weights: Value | None,
    reduction: int,
) -> Value:
    x, labels = ir.widen(_batched(x)), _for_each_sample(target)
    excess = op.tensor(margin, x.dtype) - take_along(x, 1, labels) + x
    slopes = _margin_scale(op, x, reduction) * _weights_of(op, labels, weights, x.dtype)
    is_label = _is_class(x, labels)
    slopes = where((excess > 0) & ~is_label, slopes if p == 1 else 2 * excess * slopes, 0)
    slopes = where(is_label, -ir.sum(slopes, [1], True), slopes)
    return ir.reshape(slopes * _for_each_sample(ir.widen(gradient)), op.shape)


class _LabelSets:
    """A sample's labels end before its first -1. The work grows with the longest such list."""

    def __init__(self, x: Value, target: Value) -> None:
        graph, (_, classes) = x.graph, x.shape
        target, size = ir.reshape(target, x.shape), graph.dim_value(classes)
        require_all((target >= -1) & (target < size), "a target is out of range")
        lengths = ir.reduce(where(target < 0, graph.iota(x.shape, 1), size), "min", [1], True)
        longest = ir.bind_dim(maximum(ir.reduce(lengths, "max", [0, 1]), 0), "a count of labels")
        graph.require_le(longest, classes, "there are more labels than classes")
        counts = graph.iota([longest], 0) < lengths
        self._labels = where(counts, ir.slice(target, 1, 0, longest), 0)
        self.is_label = self.by_class(counts.cast("int64"), classes) > 0
        # By how much each other class comes within the margin of each label.
        excess = 1 - ir.unsqueeze(take_along(x, 1, self._labels), [2]) + ir.unsqueeze(x, [1])
        matters = ir.unsqueeze(counts, [2]) & ~ir.unsqueeze(self.is_label, [1])
        self.excess = where(matters & (excess > 0), excess, 0)

    def by_class(self, x: Value, classes: Size) -> Value:
        """Adds each label's number to the place of its class."""
        zeros = x.graph.full([x.shape[0], classes], 0, x.dtype)
        return ir.scatter(zeros, x, lambda i: [i[0], self._labels], "add")


@lowers(aten.multilabel_margin_loss_forward.default)
def _multilabel_margin(op: Op, x: Value, target: Value, reduction: int) -> list[Value]:
    x = ir.widen(_batched(x))
    sets = _LabelSets(x, target)
    losses = ir.sum(sets.excess, [1, 2]) * _margin_scale(op, x, reduction)
    loss = ir.reshape(losses if reduction == _NONE else _total(losses), op.shape)
    return [loss, ir.reshape(sets.is_label, op.type(1).shape)]


@lowers(aten.multilabel_margin_loss_backward.default)
def _multilabel_margin_backward(
    op: Op, gradient: Value, x: Value, target: Value, reduction: int, is_target: Value
) -> Value:
    x = ir.widen(_batched(x))
    sets = _LabelSets(x, target)
    violations = (sets.excess > 0).cast(x.dtype)
    slopes = ir.sum(violations, [1]) - sets.by_class(ir.sum(violations, [2]), x.shape[1])
    scale = _margin_scale(op, x, reduction) * _for_each_sample(ir.widen(gradient))
    return ir.reshape(slopes * scale, op.shape)
