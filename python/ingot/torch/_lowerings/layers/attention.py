"""Scaled dot-product attention and its gradient.

The compiler fuses the forward pass into one kernel. The log-sum-exp and the gradient take the keys
a block at a time, so their memory grows only linearly with the length.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ingot.torch._ir import Size, Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import equal, exp, log, maximum, sqrt, where
from ingot.torch._lowerings.table import Op, aten, lowers, replaced

_KEYS_IN_BLOCK = 128
# So few keys are one block, which needs no loop.
_MOST_KEYS_AT_ONCE = 256


def by_head(x: Value, shared: Value) -> Value:
    """Multiplies each head of `x` by the head of `shared` that serves it."""
    batch, heads, rows, depth = x.shape
    runs = shared.shape[1]
    if heads == runs:
        return ir.contract(x, shared, 2, 1)
    y = ir.contract(ir.reshape(x, [batch, runs, heads // runs, rows, depth]), shared, 2, 1)
    return ir.reshape(y, [batch, heads, rows, shared.shape[3]])


def turned(x: Value) -> Value:
    return ir.move_axis(x, -1, -2)


def default_scale(op: Op, query: Value) -> Value:
    return (1 / sqrt(op.tensor(query.shape[3], "float64"))).cast(query.dtype)


def _shifted(x: Value, axis: int, first: Size, count: Size, fill: int | None = 0) -> Value:
    shape = replaced(x.shape, axis, count)
    return ir.view(x, shape, lambda i: replaced(i, axis, first + i[axis]), fill)


@dataclass(frozen=True)
class _Block:
    """Some keys, and the queries from `first_query` on, since none before sees any of those."""

    graph: Any
    capture: Callable[[Value], Value]
    first_key: Size
    key_count: Size
    first_query: Size = 0

    def of_keys(self, x: Value) -> Value:
        return _shifted(self.capture(x), 2, self.first_key, self.key_count)

    def of_queries(self, x: Value) -> Value:
        count = ir.max_size(x.shape[2] - self.first_query, 0)
        return _shifted(self.capture(x), 2, self.first_query, count, None)

    def for_all_queries(self, x: Value, count: Size, fill: Any = 0) -> Value:
        return _shifted(x, 2, -self.first_query, count, fill)


class _Attention:
    def __init__(
        self, op: Op, query: Value, key: Value, is_causal: bool, mask: Value | None, scale: Any
    ) -> None:
        self.graph, self.is_causal = op.graph, is_causal
        self.query, self.key = ir.widen(query), ir.widen(key)
        self.dtype = self.query.dtype
        self.scale = (
            default_scale(op, self.query) if scale is None else op.tensor(scale, self.dtype)
        )
        self.mask = None if mask is None else ir.unsqueeze(mask, list(range(4 - mask.rank)))
        self.batch, self.heads, self.queries, _ = query.shape
        self.keys = key.shape[2]

    def for_each_head(self, shared: Value) -> Value:
        """Keys or values, with a head for each of the queries'."""
        run = self.heads // shared.shape[1]
        if shared.shape[1] == self.heads:
            return shared
        shape = replaced(shared.shape, 1, self.heads)
        return ir.view(shared, shape, lambda i: replaced(i, 1, i[1] // run))

    def result(self, value: Value) -> Value:
        scores = by_head(self.query, turned(self.key)) * self.scale
        if self.mask is not None:
            scores = scores + self.mask.cast(self.dtype)
        if self.is_causal:
            query, key = (self.graph.iota(scores.shape[2:], axis) for axis in (0, 1))
            scores = where(key <= query, scores, -math.inf)
        return by_head(ir.safe_softmax(scores, 3), value)

    def scores(self, block: _Block, key_axis: int) -> Value:
        """Of the last two axes, 2 and 3, one counts the keys and the other the queries."""
        keys, queries = block.of_keys(self.for_each_head(self.key)), block.of_queries(self.query)
        rows, columns = (keys, queries) if key_axis == 2 else (queries, keys)
        scores = ir.contract(rows, turned(columns), 2, 1) * block.capture(self.scale)
        if self.mask is not None:
            mask = ir.broadcast_to(self.mask, [*self.mask.shape[:2], self.queries, self.keys])
            own = _shifted(block.of_queries(mask), 3, block.first_key, block.key_count)
            # It is turned once, for all the heads that share it.
            scores = scores + (ir.stored(turned(own)) if key_axis == 2 else own).cast(self.dtype)
        shape = scores.shape[2:]
        key = block.graph.iota(shape, lambda i: block.first_key + i[key_axis - 2])
        if self.is_causal:
            query = block.graph.iota(shape, lambda i: block.first_query + i[3 - key_axis])
            scores = where(key <= query, scores, -math.inf)
        if self.keys % block.key_count != 0:
            scores = where(key < block.graph.dim_value(self.keys), scores, -math.inf)
        return scores

    def over_blocks(self, initial: list[Value], step: Callable[..., list[Value]]) -> list[Value]:
        """`step` takes a block and the carried values. It returns their next values, and then any
        results for the block's keys, which are joined."""
        if ir.provably_le(self.keys, _MOST_KEYS_AT_ONCE):
            return step(_Block(self.graph, lambda x: x, 0, self.keys), *initial)
        seen = ir.min_size(self.keys, self.queries) if self.is_causal else self.keys
        count = (seen + _KEYS_IN_BLOCK - 1) // _KEYS_IN_BLOCK

        def body(loop: Any, i: Size, carried: list[Value]) -> list[Value]:
            # It counts down, so that schedules, which expect a large counter, plan for all queries.
            first = ir.max_size(count - 1 - i, 0) * _KEYS_IN_BLOCK
            first_query = first if self.is_causal else 0
            block = _Block(loop.graph, loop.capture, first, _KEYS_IN_BLOCK, first_query)
            return step(block, *carried)

        def joined(x: Value) -> Value:
            shape = [self.batch, self.heads, self.keys, x.shape[4]]
            size = _KEYS_IN_BLOCK
            return ir.view(
                x, shape, lambda i: [count - 1 - i[2] // size, *i[:2], i[2] % size, i[3]], 0
            )

        results: list[Value] = ir.repeat(self.graph, count, initial, body)
        return results[: len(initial)] + [joined(x) for x in results[len(initial) :]]

    def log_sum(self) -> Value:
        """It is 0 for a query that sees no key."""

        def finite(largest: Value) -> Value:
            return where(equal(largest, -math.inf), 0, largest)

        def step(block: _Block, largest: Value, total: Value) -> list[Value]:
            scores = self.scores(block, key_axis=3)
            own_largest = ir.reduce(scores, "max", [3])
            own_total = ir.sum(exp(scores - ir.unsqueeze(finite(own_largest), [3])), [3])
            own_largest = block.for_all_queries(own_largest, self.queries, -math.inf)
            own_total = block.for_all_queries(own_total, self.queries)
            raised = maximum(largest, own_largest)
            shift = finite(raised)
            return [raised, total * exp(largest - shift) + own_total * exp(own_largest - shift)]

        initial = [self.graph.full(self.query.shape[:3], x, self.dtype) for x in (-math.inf, 0)]
        largest, total = self.over_blocks(initial, step)
        return where(equal(total, 0), 0, largest + log(total))

    def gradients(
        self, gradient: Value, value: Value, result: Value, log_sum: Value
    ) -> list[Value]:
        expected = ir.sum(gradient * result, [3])

        def step(block: _Block, of_query: Value) -> list[Value]:
            def for_each_key(x: Value) -> Value:
                return ir.unsqueeze(block.of_queries(x), [2])

            own_gradient = block.of_queries(gradient)
            keys, values = (block.of_keys(self.for_each_head(x)) for x in (self.key, value))
            # With the keys as rows, only one of the products has a transposed left operand.
            weights = exp(self.scores(block, key_axis=2) - for_each_key(log_sum))
            of_weights = ir.contract(values, turned(own_gradient), 2, 1)
            of_scores = weights * (of_weights - for_each_key(expected)) * block.capture(self.scale)
            share = ir.contract(turned(of_scores), keys, 2, 1)
            return [
                of_query + block.for_all_queries(share, self.queries),
                ir.contract(of_scores, block.of_queries(self.query), 2, 1),
                ir.contract(weights, own_gradient, 2, 1),
            ]

        def of_shared(x: Value) -> Value:
            runs = self.key.shape[1]
            if runs == self.heads:
                return x
            return ir.sum(ir.reshape(x, [self.batch, runs, self.heads // runs, *x.shape[2:]]), [2])

        zeros = self.graph.full(self.query.shape, 0, self.dtype)
        of_query, of_key, of_value = self.over_blocks([zeros], step)
        return [of_query, of_shared(of_key), of_shared(of_value)]


def _check(query: Value, key: Value, dropout: float) -> None:
    if dropout != 0:
        raise Unsupported("it has dropout")
    if 0 in query.shape or 0 in key.shape:
        raise Unsupported("an operand is empty")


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
    _check(query, key, dropout)
    attention = _Attention(op, query, key, is_causal, attn_mask, scale)
    return [attention.result(ir.widen(value)), attention.log_sum()]


@lowers(
    aten._scaled_dot_product_cudnn_attention.default,
    aten._scaled_dot_product_efficient_attention.default,
)
def _attention_on_cuda(
    op: Op,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    _wants_log_sum: bool,
    dropout: float,
    is_causal: bool,
    *_: Any,
    scale: Any,
) -> list[Value | None]:
    _check(query, key, dropout)
    others = range(1, len(op.result))
    if any(op.is_read(i) for i in others):
        raise Unsupported("its gradient is needed, for which PyTorch has kernels on tensor cores")
    attention = _Attention(op, query, key, is_causal, mask, scale)
    return [attention.result(ir.widen(value)), *(None for _ in others)]


@lowers(aten._scaled_dot_product_flash_attention.default)
def _flash_attention(
    op: Op,
    query: Value,
    key: Value,
    value: Value,
    dropout: float,
    is_causal: bool,
    *_: Any,
    scale: Any,
) -> list[Value | None]:
    if is_causal and query.shape[2] != key.shape[2]:
        raise Unsupported("its causal mask starts at the last query")
    return _attention_on_cuda(op, query, key, value, None, False, dropout, is_causal, scale=scale)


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
    _check(query, key, dropout)
    attention = _Attention(op, query, key, is_causal, attn_mask, scale)
    return attention.gradients(*map(ir.widen, (gradient, value, result, log_sum)))
