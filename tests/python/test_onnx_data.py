"""Models and expected results that other projects published."""

import json

import numpy as np
import onnx
import pytest

import ingot
from onnx_cases import Case


class SessionCase(Case):
    def run(self):
        session = ingot.InferenceSession(self.model)
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, self.read_inputs()), strict=True))


def load_folder(folder):
    return SessionCase(
        onnx.load(folder / "model.onnx"),
        lambda: dict(np.load(folder / "inputs.npz")),
        lambda: dict(np.load(folder / "expected.npz")),
    )


def load_rule(rule):
    def arrays(described):
        return {
            name: np.array(x["values"], x["dtype"]).reshape(x["shape"])
            for name, x in described.items()
        }

    model = onnx.parser.parse_model(rule["graph"])
    return SessionCase(model, lambda: arrays(rule["inputs"]), lambda: arrays(rule["expected"]))


def count_passing(cases):
    """Checks each named case, and reports all that neither pass nor are rightly refused."""
    failures, passing = [], 0
    for name, case in cases.items():
        try:
            passing += case.check(atol=1e-5)
        except (AssertionError, ingot.Error, pytest.fail.Exception) as error:
            failures.append(f"{name}: {error}")
    assert not failures, "\n".join(failures)
    return passing


def test_small_graphs(test_data):
    folders = sorted(path.parent for path in test_data.glob("onnx-cases/*/model.onnx"))
    cases = {x.name: load_folder(x) for x in folders}
    assert count_passing(cases) >= 467


def test_rules_that_others_got_wrong(test_data):
    rules = json.loads((test_data / "onnx-rules.json").read_text())
    assert count_passing({rule["name"]: load_rule(rule) for rule in rules}) >= 10


@pytest.mark.parametrize("name", ["mnist-8", "paddleocr-cls", "yunet-n-320", "magika-v3_3"])
def test_real_model(test_data, name):
    assert load_folder(test_data / "real" / name).check(atol=1e-4)
