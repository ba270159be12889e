"""Scaled dot-product attention and its gradient."""

import math
from typing import Any

from ingot.torch._ir import Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import equal, exp, log, sqrt, where
from ingot.torch._lowerings.table import Op, aten, lowers


def _by_head(x: Value, shared: Value) -> Value:
    """Multiplies each head of `x` by the head of `shared` that serves it."""
    batch, heads, rows, depth = x.shape
    runs = shared.shape[1]
    if heads == runs:
        return ir.contract(x, shared, 2, 1)
    y = ir.contract(ir.reshape(x, [batch, runs, heads // runs, rows, depth]), shared, 2, 1)
    return ir.reshape(y, [batch, heads, rows, shared.shape[3]])


def _scale(op: Op, query: Value, scale: Any) -> Value:
    if scale is None:
        return (1 / sqrt(op.tensor(query.shape[3], "float64"))).cast(query.dtype)
    return op.tensor(scale, query.dtype)


def _scores(
    op: Op, query: Value, key: Value, is_causal: bool, mask: Value | None, scale: Any
) -> Value:
    scores = _by_head(query, ir.move_axis(key, 2, 3)) * _scale(op, query, scale)
    if mask is not None:
        scores = scores + mask.cast(scores.dtype)
    if is_causal:
        is_visible = op.graph.iota(scores.shape[2:], 1) <= op.graph.iota(scores.shape[2:], 0)
        scores = where(is_visible, scores, -math.inf)
    return scores


@lowers(aten._scaled_dot_product_flash_attention_for_cpu.default)
def _attention(
    op: Op,
    query: Value,
    key: Value,
    value: Value,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Value | None,
    scale: Any,
) -> list[Value]:
    if dropout != 0:
        raise Unsupported("it has dropout")
    query, key, value = map(ir.widen, (query, key, value))
    scores = _scores(op, query, key, is_causal, attn_mask, scale)
    result = _by_head(ir.softmax(scores, 3), value)
    largest = ir.reduce(scores, "max", [3], True)
    log_sum = largest + log(ir.sum(exp(scores - largest), [3], True))
    if attn_mask is not None:
        # A query that sees no key gives zeros.
        is_blind = ir.reduce(equal(attn_mask, -math.inf), "and", [-1], True)
        result, log_sum = where(is_blind, 0, result), where(is_blind, 0, log_sum)
    return [result, ir.squeeze(log_sum, [3])]


@lowers(aten._scaled_dot_product_flash_attention_for_cpu_backward.default)
def _attention_backward(
    op: Op,
    gradient: Value,
    query: Value,
    key: Value,
    value: Value,
    result: Value,
    log_sum: Value,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Value | None,
    scale: Any,
) -> list[Value]:
    gradient, query, key, value, result = map(ir.widen, (gradient, query, key, value, result))
    weights = exp(_scores(op, query, key, is_causal, attn_mask, scale) - ir.unsqueeze(log_sum, [3]))
    of_weights = _by_head(gradient, ir.move_axis(value, 2, 3))
    of_scores = (
        weights * (of_weights - ir.sum(gradient * result, [3], True)) * _scale(op, query, scale)
    )

    def over_queries(a: Value, b: Value) -> Value:
        runs = [a.shape[0], key.shape[1], a.shape[1] // key.shape[1]]
        a, b = (ir.reshape(x, runs + x.shape[2:]) for x in (a, b))
        return ir.contract(ir.move_axis(a, 4, 2), b, 2, 2)

    return [
        _by_head(of_scores, key),
        over_queries(of_scores, query),
        over_queries(weights, gradient),
    ]
