"""Models and expected results that other projects published."""

import json

import numpy as np
import onnx
import pytest

import ingot
from onnx_cases import assert_outputs, load_folder


def check(model, inputs, expected, atol=1e-5):
    session = ingot.InferenceSession(model)
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, inputs), strict=True))
    assert_outputs(outputs, expected, rtol=1e-3, atol=atol)


def load_rule(rule):
    def arrays(described):
        return {
            name: np.array(x["values"], x["dtype"]).reshape(x["shape"])
            for name, x in described.items()
        }

    model = onnx.parser.parse_model(rule["graph"])
    return model, arrays(rule["inputs"]), arrays(rule["expected"])


def check_all(cases):
    """Reports all the named cases that fail."""
    assert cases
    failures = []
    for name, case in cases.items():
        try:
            check(*case)
        except (AssertionError, ingot.Error) as error:
            failures.append(f"{name}: {error}")
    assert not failures, "\n".join(failures)


def test_small_graphs(test_data):
    folders = sorted(path.parent for path in test_data.glob("onnx-cases/*/model.onnx"))
    check_all({x.name: load_folder(x) for x in folders})


@pytest.mark.parametrize("part", range(8))
def test_small_graphs_through_c(test_data, part, ingot_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "gcc -Wall -Wextra -Werror")
    for model in sorted(test_data.glob("onnx-cases/*/model.onnx"))[part::8]:
        inputs, outputs = model.with_name("inputs.npz"), tmp_path / f"{model.parent.name}.npz"
        ingot_cli("run", model, "--target", "c", "--inputs", inputs, "--outputs", outputs)
        assert_outputs(dict(np.load(outputs)), load_folder(model.parent)[2], rtol=1e-3, atol=1e-5)


def test_rules_that_others_got_wrong(test_data):
    rules = json.loads((test_data / "onnx-rules.json").read_text())
    check_all({rule["name"]: load_rule(rule) for rule in rules})


@pytest.mark.parametrize(
    "name", ["mnist-8", "paddleocr-cls", "yunet-n-320", "magika-v3_3", "silero-vad"]
)
def test_real_model(test_data, name):
    model, inputs, expected = load_folder(test_data / "real" / name)
    check(model, inputs, expected, atol=1e-4)
    assert_outputs(ingot.compile(model).jit().run(inputs), expected, rtol=1e-3, atol=1e-4)
