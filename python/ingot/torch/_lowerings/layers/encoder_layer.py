"""The fused operators that nn.MultiheadAttention and nn.TransformerEncoderLayer infer with."""

import math
from typing import Any

from ingot.torch._ir import Size, Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import erf, maximum, not_equal, where
from ingot.torch._lowerings.layers.attention import by_head, default_scale, turned
from ingot.torch._lowerings.layers.normalization import layer_norm
from ingot.torch._lowerings.table import Op, aten, lowers

_PADDING_MASK = 1


def _linear(x: Value, weight: Value, bias: Value) -> Value:
    rows = ir.reshape(ir.widen(x), [x.shape[0] * x.shape[1], x.shape[2]])
    y = ir.matmul(rows, turned(ir.widen(weight))) + ir.widen(bias)
    return ir.reshape(y, [*x.shape[:2], weight.shape[0]])


def _attend(
    op: Op,
    sources: list[Value],
    heads: Size,
    weight: Value,
    bias: Value,
    mask: Value | None,
    mask_type: int | None,
) -> tuple[Value, Value]:
    """The joined heads, and their weights. A mask hides the keys where it is not 0."""
    batch, length, width = sources[0].shape
    if any(x.shape != sources[0].shape for x in sources):
        raise Unsupported("its queries, keys and values differ in shape")

    def project(k: int) -> Value:
        y = _linear(sources[k], *(ir.slice(x, 0, k * width, width) for x in (weight, bias)))
        return ir.move_axis(ir.reshape(y, [batch, length, heads, width // heads]), 2, 1)

    query, key, value = map(project, range(3))
    scores = by_head(query, turned(key)) * default_scale(op, query)
    if mask is not None:
        is_padding = mask_type == _PADDING_MASK and mask.rank == 2
        hides = mask if mask.dtype == "bool" else not_equal(ir.widen(mask), 0)
        scores = where(ir.unsqueeze(hides, [1, 2]) if is_padding else hides, -math.inf, scores)
    weights = ir.softmax(scores, 3)
    return ir.reshape(ir.move_axis(by_head(weights, value), 1, 2), sources[0].shape), weights


@lowers(aten._native_multi_head_attention.default)
def _multi_head_attention(
    op: Op,
    query: Value,
    key: Value,
    value: Value,
    width: Size,
    heads: Size,
    weight: Value,
    bias: Value,
    out_weight: Value,
    out_bias: Value,
    mask: Value | None,
    needs_weights: bool,
    averages_weights: bool,
    mask_type: int | None,
) -> list[Value | None]:
    y, weights = _attend(op, [query, key, value], heads, weight, bias, mask, mask_type)
    shown = ir.mean(weights, [1]) if averages_weights else weights
    return [_linear(y, out_weight, out_bias), shown if needs_weights else None]


@lowers(aten._transformer_encoder_layer_fwd.default)
def _encoder_layer(
    op: Op,
    x: Value,
    width: Size,
    heads: Size,
    weight: Value,
    bias: Value,
    out_weight: Value,
    out_bias: Value,
    uses_gelu: bool,
    norms_first: bool,
    eps: Any,
    *rest: Any,
) -> Value:
    *parameters, mask, mask_type = rest
    first_norm, second_norm, widening, narrowing = (parameters[i : i + 2] for i in range(0, 8, 2))

    def attend(x: Value) -> Value:
        y, _ = _attend(op, [x, x, x], heads, weight, bias, mask, mask_type)
        return _linear(y, out_weight, out_bias)

    def feed_forward(x: Value) -> Value:
        y = _linear(x, *widening)
        y = ir.map(
            [y], lambda y: 0.5 * y * (1 + erf(y * math.sqrt(0.5))) if uses_gelu else maximum(y, 0)
        )
        return _linear(y, *narrowing)

    x = ir.widen(x)
    for block, (gain, shift) in (attend, first_norm), (feed_forward, second_norm):
        if norms_first:
            x = x + block(layer_norm(op, x, [width], gain, shift, eps)[0])
        else:
            x = layer_norm(op, x + block(x), [width], gain, shift, eps)[0]
    return x
