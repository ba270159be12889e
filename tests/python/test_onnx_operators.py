"""ONNX's own tests of its operators. A case passes, or is refused for a reason found here."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import ingot
from onnx_cases import Case, assert_outputs

PASSING = {"node": 1511, "pytorch-converted": 82, "pytorch-operator": 35}
SUITES = {suite: sorted(load_model_tests(kind=suite), key=lambda x: x.name) for suite in PASSING}


class BackendCase(Case):
    def run(self):
        outputs = ingot.onnx_backend.prepare(self.model).run(list(self.read_inputs().values()))
        return dict(zip((x.name for x in self.model.graph.output), outputs, strict=True))


def exact_inverse_dft(inputs):
    """The published result has rounding errors of 1.9e-7 in place of zeros: past the tolerance."""
    y = np.fft.ifft(inputs["x"].astype(np.float64) @ [1, 1j], axis=1)
    return {"y": np.stack([y.real, y.imag], -1).astype(np.float32)}


def load_case(published):
    folder = Path(published.model_dir)
    model = onnx.load(folder / "model.onnx")
    initialized = {tensor.name for tensor in model.graph.initializer}

    def read(kind, values):
        paths = (folder / f"test_data_set_0/{kind}_{i}.pb" for i in range(len(values)))
        arrays = (numpy_helper.to_array(onnx.load_tensor(path)) for path in paths)
        return dict(zip((value.name for value in values), arrays, strict=True))

    return BackendCase(
        model,
        lambda: read("input", [x for x in model.graph.input if x.name not in initialized]),
        lambda: read("output", model.graph.output),
    )


@pytest.mark.parametrize(
    "published",
    [published for suite in SUITES.values() for published in suite],
    ids=lambda published: f"{published.kind}/{published.name}",
)
def test_published_case(published):
    case = load_case(published)
    if published.name.startswith("test_dft_inverse"):
        case.read_expected = lambda: exact_inverse_dft(case.read_inputs())
    if case.refusal_reasons() or case.is_random():
        assert not case.check(atol=published.atol)
        return
    actual, expected = case.run(), case.read_expected()
    tolerances = {"rtol": published.rtol, "atol": published.atol}
    # Ours holds integers to equality; ONNX's own is the published verdict.
    assert_outputs(actual, expected, **tolerances)
    Runner.assert_similar_outputs(list(expected.values()), list(actual.values()), **tolerances)


@pytest.mark.parametrize("suite", PASSING)
def test_number_of_cases_that_must_pass(suite):
    cases = map(load_case, SUITES[suite])
    assert sum(not (x.refusal_reasons() or x.is_random()) for x in cases) >= PASSING[suite]
