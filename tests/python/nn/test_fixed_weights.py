"""Weights that are inputs of a trace get the rewrites that a file's constants get."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import ingot
from ingot import nn
from ingot.testing import expect_close

pytestmark = pytest.mark.parametrize("is_baked", [True, False])


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def compiled(layer, weights, x, is_baked, folder):
    """Returns the function, and the text of its graph after each pass, by the pass's name."""
    options = {"input_shapes": {"x": x.shape}, "dump_to": folder}
    if is_baked:
        function = ingot.compile(layer, weights=weights, **options)["main"]
    else:
        function = nn.Model(ingot.compile(layer, **options).jit(), weights)
    return function, {x.stem.split("-", 1)[1]: x.read_text() for x in folder.iterdir()}


def convolve(image, filters):
    windows = sliding_window_view(image.astype(np.float64), (3, 3), (2, 3))
    return np.einsum("bchwij,ocij->bohw", windows, filters, optimize=True).astype(np.float32)


@pytest.mark.parametrize("is_exact", [False, True])
def test_a_convolution_takes_winograds_method(is_exact, is_baked, tmp_path):
    filters, image = noise(64, 64, 3, 3) / 24, noise(1, 64, 30, 30)
    if is_exact:
        filters, image = np.round(filters * 48), np.round(image * 4)
    weights = nn.WeightStore({"conv.weight": filters})
    function, dumps = compiled(nn.Convolution(weights["conv"]), weights, image, is_baked, tmp_path)
    assert "together" in dumps["winograd"]
    # What depends on the weights alone is not computed in each call.
    assert "f64" not in dumps["plan"]
    if is_exact:
        np.testing.assert_array_equal(function(image), convolve(image, filters))
    else:
        expect_close(function(image), convolve(image, filters), 1e-4)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_the_projections_of_an_attention_merge(dtype, is_baked, tmp_path):
    arrays = {f"{x}.weight": (noise(32, 32, seed=ord(x)) / 8).astype(dtype) for x in "qkv"}
    weights = nn.WeightStore(arrays)

    def attend(x):
        x = x.tagged("s", "d")
        return nn.attention(*(nn.Linear(weights[y])(x).split("d", h=1, hd=-1) for y in "qkv"))

    x = noise(20, 32)
    function, dumps = compiled(attend, weights, x, is_baked, tmp_path)
    assert dumps["merge-projections"].count("contract") == dumps["narrow"].count("contract") - 2
    assert ("bf16" in dumps["plan"]) == (dtype != np.float32)

    q, k, v = (x @ w.astype(np.float32).T for w in arrays.values())
    scores = np.exp(q @ k.T / 32**0.5)
    expect_close(function(x)[:, 0], scores / scores.sum(-1, keepdims=True) @ v, 1e-5)
