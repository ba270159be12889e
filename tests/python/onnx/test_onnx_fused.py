"""ONNX Runtime's normalisations, activations and products, and a model that it has optimised."""

import numpy as np
import onnx
import onnxruntime
import pytest

import ingot
from bench import models
from bench.measure import relative_error
from one_node import Input, Node, floats, integers, weights

F, H = np.float32, np.float16
SIZES = [{"b": 1, "s": 5}, {"b": 3, "s": 4}]
X = floats("b", "s", 12)
GAMMA, BETA, BIAS = weights(3, 12)
CONV = floats("b", 2, "s", 6), weights(12, 2, 3, 3), BIAS


def fused(name, *operands, **attributes):
    return Node(f"com.microsoft.{name}", *operands, **attributes)


def ids(limit):
    return integers("b", "s", make=lambda rng, n: rng.integers(limit, size=(n["b"], n["s"])))


def embedding(segments, *rest):
    tables = weights(9, 12), weights(6, 12), weights(2, 12) if segments else None
    operands = ids(9), segments, *tables, GAMMA, BETA, *rest
    return fused("EmbedLayerNormalization", *operands, outputs=(F, np.int32, F))


PADDING = integers("b", "s", make=lambda rng, n: np.tri(n["b"], n["s"], 1))
NODES = [
    fused("SkipLayerNormalization", X, X, GAMMA),
    fused("SkipLayerNormalization", X, floats("s", 12), GAMMA, BETA, BIAS, outputs=[F] * 4),
    fused("SkipSimplifiedLayerNormalization", X, X, GAMMA, BIAS, outputs=[F] * 4, epsilon=0.1),
    fused("SkipSimplifiedLayerNormalization", X, X, GAMMA, outputs=(F, None, None, F)),
    Node("SimplifiedLayerNormalization", X, GAMMA, outputs=(F, F), opset=14, stash_type=1),
    Node("SimplifiedLayerNormalization", X, floats("s", 12), axis=1, epsilon=0.1),
    Node("LayerNormalization", X, GAMMA, BETA, opset=11),
    embedding(None),
    embedding(ids(2), PADDING, ids(6)),
    fused("Gelu", X),
    fused("BiasGelu", X, BIAS),
    fused("FastGelu", X),
    fused("FastGelu", X, BIAS),
    fused("QuickGelu", X),
    fused("QuickGelu", X, alpha=1.0),
    fused("FusedMatMul", X, X, transB=1, alpha=0.3),
    fused("FusedMatMul", floats("s", "b", 2, 7), floats("b", 2, "s", 3), transBatchA=1, transA=1),
    fused("FusedMatMul", X, floats(7, "b", 12), transBatchB=1, transB=1),
    fused("FusedMatMul", BIAS, X, transA=1, transB=1),
    fused("FusedConv", *CONV, floats("b", 12, "s", 6), pads=[1] * 4, activation="Relu"),
    fused("FusedConv", *CONV, activation="Clip", activation_params=[-0.5, 1.0]),
    fused("FusedConv", *CONV, activation="HardSigmoid", activation_params=[0.3, 0.4]),
    fused("FusedConv", *CONV, activation="HardSwish"),
    fused("FusedConv", *CONV, activation="Sigmoid"),
    fused("FusedGemm", floats("b", 3), weights(3, 12), BIAS, activation="Tanh", alpha=0.5),
    fused("FusedGemm", floats("b", 3), weights(3, 2), activation="LeakyRelu", activation_alpha=0.2),
]


@pytest.mark.parametrize("node", NODES, ids=lambda node: node.model.graph.node[0].op_type)
def test_against_onnxruntime(node):
    node.check(SIZES)


def test_skip_layer_normalization_in_float16():
    x = Input(X.shape, H)
    node = fused("SkipLayerNormalization", x, x, H(GAMMA), H(BETA), outputs=(H, None, None, H))
    node.check(SIZES, tolerance=2e-3)


# ONNX Runtime has the next four only for GPUs.


def test_bias_add():
    fused("BiasAdd", X, BIAS, X).check(SIZES, lambda x, skip: [x + BIAS + skip])


def test_bias_split_gelu():
    gelu = Node("Gelu", floats("b", "s", 6))

    def reference(x):
        left, right = np.split(x + BIAS, 2, -1)
        return [left * gelu.in_onnxruntime(right)[0]]

    fused("BiasSplitGelu", X, BIAS).check(SIZES, reference)


PLANES = floats("b", 12, "s", 2)
GROUPS = Node("GroupNormalization", PLANES, GAMMA, BETA, num_groups=3, opset=21)


def test_group_norm():
    node = fused("GroupNorm", PLANES, GAMMA, BETA, groups=3, activation=0, channels_last=0)
    node.check(SIZES, GROUPS.in_onnxruntime)


def test_skip_group_norm():
    def reference(x, skip):
        total = x + skip[:, None, None] + BIAS
        y = np.moveaxis(GROUPS.in_onnxruntime(np.moveaxis(total, 3, 1))[0], 1, 3)
        return y / (1 + np.exp(-y)), total

    operands = floats("b", "s", 2, 12), GAMMA, BETA, floats("b", 12), BIAS
    node = fused("SkipGroupNorm", *operands, outputs=(F, F), groups=3, activation=1)
    node.check(SIZES, reference)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (fused("FusedConv", *CONV, activation="Elu"), "'activation' is 'Elu', but must be one of"),
        (fused("FusedConv", *CONV, activation="Clip"), "'activation_params' has too few values"),
        (fused("BiasGelu", X, weights(5)), r"the bias must have the shape \[12\]"),
    ],
)
def test_refusal(node, message):
    with pytest.raises(ingot.UserError, match=message):
        node.compile()


def optimise_in_a_session(source, target):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)


def optimise_as_a_transformer(source, target):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), num_heads=12, hidden_size=384).save_model_to_file(str(target))


@pytest.mark.full
@pytest.mark.parametrize("optimise", [optimise_in_a_session, optimise_as_a_transformer])
def test_optimised_minilm(optimise, tmp_path):
    path = tmp_path / "optimised.onnx"
    optimise(models.fetch("minilm"), path)
    assert "BiasGelu" in {node.op_type for node in onnx.load(path).graph.node}
    module, session = ingot.compile(path).jit(), onnxruntime.InferenceSession(path)
    for batch, length in (1, 1), (1, 128), (3, 37):
        inputs = models.token_inputs(batch, length)
        assert relative_error(list(module.run(inputs).values()), session.run(None, inputs)) <= 1e-4
