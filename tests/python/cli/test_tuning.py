"""`--tune`. Which schedule wins depends on the machine, so no test asks for a winner."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import ingot
import small_models

pytestmark = pytest.mark.usefixtures("in_tmp_path")

X = np.random.default_rng(0).standard_normal((1, 32, 12, 12), dtype=np.float32)


@pytest.fixture(autouse=True)
def model_and_empty_cache(monkeypatch, tmp_path, in_tmp_path):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    model = small_models.parse("""g (float[n,32,12,12] x) => (float[n,48,10,10] y) {
        y = Conv(x, w)
    }""")
    weights = np.random.default_rng(1).standard_normal((48, 32, 3, 3), dtype=np.float32) / 16
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(model, "model.onnx")


def stored_choices():
    (entry,) = Path("cache/compiled-v1").glob("*.entry")
    return json.loads(entry.read_bytes()[:-40])


def test_tuning_keeps_the_results_and_a_later_compile_repeats_it(ingot_cli):
    expected = ingot.compile("model.onnx")["main"](X)
    ingot_cli("compile", "model.onnx", "-o", "model.so", "--tune", "3")
    tuned = Path("model.so").read_bytes()
    assert isinstance(stored_choices(), dict)  # It may be empty; tuning_test.cpp plants a choice.
    np.testing.assert_allclose(ingot.load_module("model.so")["main"](X), expected, atol=1e-4)
    ingot_cli("compile", "model.onnx", "-o", "model.so")
    assert Path("model.so").read_bytes() == tuned


def test_the_trials_are_quantised_as_the_model_is():
    with pytest.raises(ingot.UserError, match="int8 or int4"):
        ingot.compile("model.onnx", tune=0.01, quantize="int3")
    assert not [*Path("cache").rglob("*.entry")]
    tuned, plain = (ingot.compile("model.onnx", tune=x, quantize="int8") for x in (0.01, 0))
    assert isinstance(stored_choices(), dict)
    np.testing.assert_array_equal(tuned["main"](X), plain["main"](X))


def test_python_tunes_too():
    ingot.compile("model.onnx", tune=0.01)
    assert isinstance(stored_choices(), dict)
    with pytest.raises(ingot.Error, match="0 or more seconds"):
        ingot.compile("model.onnx", tune=float("nan"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--tune=1", "--target=aarch64"], "this CPU can't run 'aarch64'"),
        (["--tune=-1"], "not a whole number"),
        (["--tune=1m"], "not a whole number"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(ingot_cli, flags, cause):
    assert cause in ingot_cli("compile", "model.onnx", "-o", "model.so", *flags, status=2).stderr
    assert not Path("model.so").exists()
