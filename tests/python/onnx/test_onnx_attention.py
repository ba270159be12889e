"""The standard Attention, and the precisions that attributes ask for."""

import json

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from one_node import Input, Node, floats, integers

QKV = floats("b", 4, "q", 8), floats("b", 2, "k", 8), floats("b", 2, "k", 8)
SIZES = [{"b": 2, "q": q, "k": k} for q, k in [(1, 9), (5, 6), (70, 150)]]
LENGTHS = integers("b", dtype=np.int64, make=lambda rng, n: [n["k"] - 1, 2])


def shown(rng, n):
    """Hides all keys from every third query."""
    return (rng.random((n["q"], n["k"])) < 0.5) & (np.arange(n["q"]) % 3 != 0)[:, None]


FLAGS = Input(("q", "k"), np.bool_, shown)
BIAS = floats("q", "k", make=lambda rng, n: np.where(shown(rng, n), 0.5, -np.inf))
CASES = {
    "flags": ([FLAGS], {}),
    "bias and causal": ([BIAS], {"is_causal": 1}),
    "static cache": ([None, None, None, LENGTHS], {"is_causal": 1}),
    "window": ([FLAGS, None, None, LENGTHS], {"left_window_size": 3, "right_window_size": 1}),
}


@pytest.mark.parametrize("case", CASES)
def test_masks_keep_the_fused_schedule(case, ingot_cli, tmp_path):
    operands, attributes = CASES[case]
    node = Node("Attention", *QKV, *operands, opset=25, **attributes)
    node.check(SIZES, lambda *x: ReferenceEvaluator(node.model).run(None, node.named(x)))

    onnx.save(node.model, tmp_path / "m.onnx")
    steps = json.loads(ingot_cli("inspect", tmp_path / "m.onnx", "--json").stdout)["functions"][0]
    schedules = [step["schedule"].split()[0].strip(",") for step in steps["steps"]]
    assert "attention" in schedules
    assert "matmul" not in schedules


def test_only_a_mask_makes_a_row_zero():
    node = Node("Attention", *QKV, FLAGS, opset=23)
    q, k, v, _ = node.sample({"b": 1, "q": 2, "k": 3}).values()
    (y,) = node(q * np.float32("nan"), k, v, np.array([[False] * 3, [True] * 3]))
    assert (y[:, :, 0] == 0).all()
    assert np.isnan(y[:, :, 1]).all()


def test_a_softmax_in_float64():
    """In float32 both scores are 2^24."""
    node = Node(
        "Attention", *[floats(1, 1, None, 2)] * 3, opset=23, scale=1.0, softmax_precision=11
    )
    q, k, v = (np.float32([[x]]) for x in ([[1, 1]], [[2**24, 0], [2**24, 1]], np.eye(2)))
    node.check_on(q, k, v, expected=[np.float32([[[[1, np.e]]]]) / np.float32(1 + np.e)])


@pytest.mark.parametrize("name", ["LayerNormalization", "RMSNormalization"])
def test_statistics_in_float64(name):
    """In float32 the squares overflow."""
    node = Node(name, floats(2), np.ones(2, np.float32), opset=23, stash_type=11)
    node.check_on(np.float32([1e30, -1e30]), expected=[np.float32([1, -1])])
