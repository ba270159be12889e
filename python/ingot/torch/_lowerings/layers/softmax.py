"""The softmax of masked scores, and the gradients of softmaxes."""

from typing import Any

from ingot.torch._ir import Value, ir
from ingot.torch._lowerings.elementwise import exp
from ingot.torch._lowerings.table import Op, aten, axes_of, lowers


@lowers(aten._safe_softmax.default)
def _safe_softmax(op: Op, x: Value, dim: int, dtype: Any) -> Value:
    rows = (x if x.rank else ir.reshape(x, [1])).cast(op.dtype)
    return ir.reshape(ir.safe_softmax(rows, dim), op.shape)


@lowers(aten._softmax_backward_data.default)
def _softmax_backward(op: Op, gradient: Value, y: Value, dim: int, input_dtype: Any) -> Value:
    gradient, y = ir.widen(gradient), ir.widen(y)
    return y * (gradient - ir.sum(gradient * y, axes_of(y, dim), True))


@lowers(aten._log_softmax_backward_data.default)
def _log_softmax_backward(op: Op, gradient: Value, y: Value, dim: int, input_dtype: Any) -> Value:
    gradient, y = ir.widen(gradient), ir.widen(y)
    return gradient - exp(y) * ir.sum(gradient, axes_of(y, dim), True)
