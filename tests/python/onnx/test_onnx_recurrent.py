"""RNN, GRU, LSTM and LinearAttention, each compiled once for several lengths and batches."""

import numpy as np
import onnx.reference
import pytest

import ingot
from one_node import Input, Node, floats

F32 = np.float32
FEATURES, HIDDEN = 5, 19
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS_AND_BATCHES = [(1, 1), (7, 3), (4, 9)]


def normal(rng, *shape):
    return rng.normal(0, 0.4, shape).astype(np.float32)


def weights(op_type, directions):
    rng, width = np.random.default_rng(0), GATES[op_type] * HIDDEN
    shapes = [(width, FEATURES), (width, HIDDEN), (2 * width,)]
    return [normal(rng, directions, *shape) / 2 for shape in shapes]


class Layer:
    """A node that is given all of its inputs."""

    def __init__(self, op_type, dtype=np.float32, **attributes):
        self.directions = 2 if attributes.get("direction") == "bidirectional" else 1
        self.states = 2 if op_type == "LSTM" else 1
        operands = [
            Input(
                (
                    None,
                    None,
                    FEATURES,
                ),
                dtype,
            ),
            *(x.astype(dtype) for x in weights(op_type, self.directions)),
            Input((None,), np.int32),
            *[
                Input(
                    (
                        None,
                        None,
                        HIDDEN,
                    ),
                    dtype,
                )
            ]
            * self.states,
        ]
        if op_type == "LSTM":
            peepholes = normal(np.random.default_rng(1), self.directions, 3 * HIDDEN)
            operands.append(peepholes.astype(dtype))
        outputs = [dtype] * (1 + self.states)
        self.node = Node(op_type, *operands, outputs=outputs, hidden_size=HIDDEN, **attributes)

    def inputs(self, steps, batch):
        rng = np.random.default_rng(steps)
        lengths = np.int32([steps, 0, *rng.integers(0, steps + 1, batch)][:batch])
        states = (normal(rng, self.directions, batch, HIDDEN) for _ in range(self.states))
        return [normal(rng, steps, batch, FEATURES), lengths, *states]


BOTH = {"direction": "bidirectional"}


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("RNN", {"direction": "reverse", "clip": 0.5}),
        ("RNN", {**BOTH, "activations": ["Relu", "Softplus"]}),
        ("GRU", {**BOTH, "clip": 0.7}),
        ("GRU", {**BOTH, "linear_before_reset": 1}),
        (
            "GRU",
            {
                **BOTH,
                "activations": ["HardSigmoid", "Softsign", "Sigmoid", "ScaledTanh"],
                "activation_alpha": [0.3, 0.8],
                "activation_beta": [0.4, 1.5],
            },
        ),
        ("LSTM", BOTH),
        ("LSTM", {"direction": "reverse", "input_forget": 1}),
        (
            "LSTM",
            {
                **BOTH,
                "activations": ["Sigmoid", "Elu", "Affine", "tanh", "LeakyRelu", "ThresholdedRelu"],
                "activation_alpha": [0.9, 0.5, 0.1, 0.05],
                "activation_beta": [0.2],
            },
        ),
    ],
    ids=str,
)
def test_all_inputs(op_type, attributes):
    layer = Layer(op_type, **attributes)
    for sizes in STEPS_AND_BATCHES:
        layer.node.check_on(*layer.inputs(*sizes))


@pytest.mark.parametrize(
    ("op_type", "outputs"), [("RNN", [F32]), ("GRU", [None, F32]), ("LSTM", [F32, None, F32])]
)
def test_weights_at_run_time_and_nothing_optional(op_type, outputs):
    operands = [floats(None, None, None)] * 3
    node = Node(op_type, *operands, outputs=outputs, opset=7, hidden_size=HIDDEN, **BOTH)
    for sizes in STEPS_AND_BATCHES:
        node.check_on(normal(np.random.default_rng(2), *sizes, FEATURES), *weights(op_type, 2)[:2])


def test_batch_first():
    plain, layer = Layer("LSTM", **BOTH), Layer("LSTM", layout=1, **BOTH)
    x, lengths, *states = plain.inputs(6, 3)
    expected = [np.moveaxis(y, -2, 0) for y in plain.node.in_onnxruntime(x, lengths, *states)]
    x, *states = (y.swapaxes(0, 1) for y in (x, *states))
    layer.node.check_on(x, lengths, *states, expected=expected)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float16, 2e-3), (np.float64, 1e-5)])
def test_other_floats(dtype, atol):
    def converted(arrays):
        return [x.astype(dtype) if x.dtype == np.float32 else x for x in arrays]

    plain = Layer("GRU")
    inputs = plain.inputs(9, 2)
    expected = converted(plain.node.in_onnxruntime(*inputs))
    Layer("GRU", dtype).node.check_on(*converted(inputs), expected=expected, atol=atol)


def test_clip_bounds_the_input_of_every_activation():
    ones = np.ones((1, 4, 1), np.float32)
    state = floats(1, 1, 1)
    node = Node(
        "LSTM", state, ones, ones, None, None, None, state, outputs=(None, F32, F32), clip=0.5
    )
    gate = 1 / (1 + np.exp(-0.5))
    expected = np.float32([gate * np.tanh(0.5), gate * (9 + np.tanh(0.5))]).reshape(2, 1, 1, 1)
    node.check_on(np.float32([[[3]]]), np.float32([[[9]]]), expected=expected)


def test_default_parameters_of_activations():
    one = np.ones((2, 1, 1), np.float32)
    activations = ["LeakyRelu", "HardSigmoid"]
    operands = [floats(1, 1, 1), one, one]
    node = Node("RNN", *operands, outputs=(None, F32), activations=activations, **BOTH)
    node.check_on(np.float32([[[-2]]]), expected=[np.float32([[[-0.02]], [[0.1]]])])


def test_empty_sequences_nan_and_lengths_out_of_range():
    layer = Layer("LSTM", **BOTH)
    for steps, batch in [(0, 2), (3, 0)]:
        state = np.zeros((2, batch, HIDDEN), np.float32)
        y = np.zeros((steps, *state.shape), np.float32)
        layer.node.check_on(*layer.inputs(steps, batch), expected=[y, state, state])

    x, _, *states = layer.inputs(4, 2)
    x[2] = np.nan
    _, h, _ = layer.node(x, np.int32([2, 3]), *states)
    assert np.isfinite(h[:, 0]).all()
    assert np.isnan(h[:, 1]).all()

    for length in (-1, 5):
        with pytest.raises(ingot.UserError, match=r"'node'.*'sequence_lens' must be from 0 to"):
            layer.node(x, np.int32([2, length]), *states)
    with pytest.raises(ingot.UserError, match=r"'node'.*'initial_c' must have the shape"):
        layer.node(x, np.int32([2, 2]), states[0], states[1][:, :1])


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"activations": ["Sigmoid", "Swish"]}, "'Swish' must be one of: Affine"),
        ({"activations": ["Sigmoid", "Tanh"], **BOTH}, "'activations' must have 4 values"),
        ({"clip": -1.0}, "'clip' must be positive"),
        ({"layout": 1, "opset": 13}, "doesn't take it in opset 13"),
    ],
)
def test_refusals(attributes, message):
    with pytest.raises(ingot.UserError, match=message):
        Layer("GRU", **attributes).node.compile()


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_linear_attention(rule):
    heads, key, value = 2, 5, 3
    packed = floats("batch", "time", None)
    gates = [packed if word in rule else None for word in ("gated", "delta")]
    operands = [packed] * 3 + [floats(None, heads, None, None), *gates]
    attributes = {"q_num_heads": 3 * heads, "kv_num_heads": heads, "update_rule": rule}
    node = Node("LinearAttention", *operands, outputs=(F32, F32), opset=27, **attributes)
    reference = onnx.reference.ReferenceEvaluator(node.model)
    rng = np.random.default_rng(3)
    for batch, steps, decays, rates in [(1, 1, heads, 1), (3, 6, heads * key, heads), (2, 0, 2, 2)]:
        widths = [3 * heads * key, heads * key, heads * value]
        widths += [width for width, gate in zip((decays, rates), gates, strict=True) if gate]
        inputs = [normal(rng, batch, steps, width) for width in widths]
        inputs.insert(3, normal(rng, batch, heads, key, value))
        node.check_on(*inputs, expected=reference.run(None, node.named(inputs)))


def test_linear_attention_needs_the_inputs_of_its_rule():
    operands = [floats(1, 2, 4)] * 3
    node = Node(
        "LinearAttention", *operands, outputs=(F32, F32), opset=27, q_num_heads=2, kv_num_heads=2
    )
    with pytest.raises(ingot.UserError, match="'gated_delta' needs 'decay'"):
        node.compile()
