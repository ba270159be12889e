"""LSTM, GRU and RNN as loops. One pass along a sequence stays one operator until it is lowered."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ingot.torch._export.table import lowers_for_export
from ingot.torch._ir import Size, Value, ir
from ingot.torch._lowerings.elementwise import maximum, sigmoid, tanh
from ingot.torch._lowerings.table import Op, aten

# It gives the last states, and then the outputs of all steps.
torch.library.define(
    "ingot::recurrent_pass",
    "(str cell, bool backwards, Tensor x, Tensor[] states, Tensor[] weights, Tensor[] biases) "
    "-> Tensor[]",
)


@torch.library.register_fake("ingot::recurrent_pass")  # type: ignore[untyped-decorator]
def _results(cell: str, backwards: bool, x: Any, states: Any, *_: Any) -> list[Any]:
    shapes = [*(state.shape for state in states), (x.shape[0], *states[0].shape)]
    return [x.new_empty(shape) for shape in shapes]


def _layers(
    cell: str,
    x: Any,
    initial: Any,
    parameters: Sequence[Any],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Any, ...]:
    directions = 1 + bidirectional
    each = len(parameters) // (layers * directions)
    last_states = []
    x = x.transpose(0, 1) if batch_first else x
    for layer in range(layers):
        outputs = []
        for direction in range(directions):
            k = layer * directions + direction
            weights = [weight.detach() for weight in parameters[k * each : (k + 1) * each]]
            biases = [weights.pop(2), weights.pop(2)] if has_biases else []
            states = [state[k].detach() for state in (initial if cell == "lstm" else [initial])]
            *last, output = torch.ops.ingot.recurrent_pass(
                cell, direction == 1, x.detach(), states, weights, biases
            )
            last_states.append(last)
            outputs.append(output)
        x = torch.dropout(torch.cat(outputs, 2), dropout, train and layer + 1 < layers)
    return x.transpose(0, 1) if batch_first else x, *map(
        torch.stack, zip(*last_states, strict=True)
    )


LAYERS = {
    getattr(aten, cell).input: functools.partial(_layers, cell)
    for cell in ("lstm", "gru", "rnn_tanh", "rnn_relu")
}


def _gates(x: Value, count: int) -> list[Value]:
    width = x.shape[1] // count
    return [ir.slice(x, 1, k * width, width) for k in range(count)]


def _lstm(given: Value, recalled: Value, h: Value, c: Value) -> list[Value]:
    admit, keep, proposal, show = _gates(given + recalled, 4)
    c = sigmoid(keep) * c + sigmoid(admit) * tanh(proposal)
    return [sigmoid(show) * tanh(c), c]


def _gru(given: Value, recalled: Value, h: Value) -> list[Value]:
    reset, update, _ = map(sigmoid, _gates(given + recalled, 3))
    proposal = tanh(_gates(given, 3)[2] + reset * _gates(recalled, 3)[2])
    return [(h - proposal) * update + proposal]


# Each takes what the input and the first state add to the gates, and then the states.
_CELLS: dict[str, Callable[..., list[Value]]] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": lambda given, recalled, h: [tanh(given + recalled)],
    "rnn_relu": lambda given, recalled, h: [maximum(given + recalled, 0)],
}


@lowers_for_export(torch.ops.ingot.recurrent_pass.default)
def _recurrent_pass(
    op: Op,
    cell: str,
    backwards: bool,
    x: Value,
    states: list[Value],
    weights: list[Value],
    biases: list[Value],
) -> list[Value]:
    """The weights are those of the input, of the state and of any projection."""

    def linear(x: Value, k: int, capture: Callable[[Value], Value]) -> Value:
        y = ir.matmul(x, ir.transpose(ir.widen(capture(weights[k])), [1, 0]))
        return y + ir.widen(capture(biases[k])) if k < len(biases) else y

    steps = x.shape[0]
    given = linear(ir.widen(x), 0, lambda x: x)

    def step(body: Any, iteration: Size, carried: list[Value]) -> list[Value]:
        time = steps - 1 - iteration if backwards else iteration
        now = ir.squeeze(ir.slice(body.capture(given), 0, time, 1), [0])
        h, *others = _CELLS[cell](now, linear(carried[0], 1, body.capture), *carried)
        h = linear(h, 2, body.capture) if len(weights) == 3 else h
        return [h, *others, h]

    op.graph.require_le(1, steps, "a sequence must not be empty")
    *last, outputs = ir.repeat(op.graph, steps, [ir.widen(state) for state in states], step)
    return [*last, ir.slice(outputs, 0, steps - 1, steps, -1) if backwards else outputs]
