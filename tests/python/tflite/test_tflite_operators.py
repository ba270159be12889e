"""Each operator beside TFLite Micro's kernel, or LiteRT's where TFLite Micro has none."""

import numpy as np
import pytest

import ingot
from tflite_models import (
    LiteRT,
    Op,
    T,
    compare,
    constant,
    encode,
    options,
)
from tflite_operators import CASES, Maker


@pytest.mark.parametrize("name", CASES)
def test_operator(name, tmp_path):
    dtype, build, reference = CASES[name]
    for seed in range(1 if dtype == "float32" else 3):
        model = encode(build(Maker(dtype, seed)))
        (tmp_path / "model.tflite").write_bytes(model)
        compare(ingot.compile(tmp_path / "model.tflite").jit(), reference(model), rounds=4)


@pytest.mark.parametrize(
    ("scales", "result"),
    [((0.5, 0.25, 8), "uint8"), ((0.5, 0.25, 0.75), "uint8"), ((0.012, 0.004, 2**-12), "int16")],
)
def test_a_uint8_dense_layer_breaks_ties_as_litert_does(scales, result):
    weights = constant(np.arange(100, 140)[:, None], "uint8", scale=scales[1], zero=119)
    bias = constant(np.arange(40), scale=scales[0] * scales[1])
    y = T(result, (256, 40), scales[2], 120 * (result == "uint8"))
    inputs = [T("uint8", (256, 1), scales[0], 128), weights, bias]
    model = encode(Op("FULLY_CONNECTED", inputs, [y], options("FullyConnected")))
    x = np.arange(256, dtype="uint8")[:, None]
    np.testing.assert_array_equal(ingot.compile(model)["main"](x), LiteRT(model)([x])[0])
