"""ONNX's own tests of its operators. A case passes, or is refused for a reason found here."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from onnx_cases import Case

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
PASSING = {"node": 1511, "pytorch-converted": 82, "pytorch-operator": 35}


def folders(suite):
    return sorted(path.parent for path in (DATA / suite).glob("*/model.onnx"))


def exact_inverse_dft(inputs):
    """The published result has rounding errors of 1.9e-7 in place of zeros: past the tolerance."""
    y = np.fft.ifft(inputs["x"].astype(np.float64) @ [1, 1j], axis=1)
    return {"y": np.stack([y.real, y.imag], -1).astype(np.float32)}


def load_case(folder):
    model = onnx.load(folder / "model.onnx")
    initialized = {tensor.name for tensor in model.graph.initializer}

    def read(kind, values):
        paths = (folder / f"test_data_set_0/{kind}_{i}.pb" for i in range(len(values)))
        arrays = (numpy_helper.to_array(onnx.load_tensor(path)) for path in paths)
        return dict(zip((value.name for value in values), arrays, strict=True))

    return Case(
        model,
        lambda: read("input", [x for x in model.graph.input if x.name not in initialized]),
        lambda: read("output", model.graph.output),
    )


@pytest.mark.parametrize(
    "folder",
    [folder for suite in PASSING for folder in folders(suite)],
    ids=lambda folder: f"{folder.parent.name}/{folder.name}",
)
def test_published_case(folder):
    case = load_case(folder)
    if folder.name.startswith("test_dft_inverse"):
        case.read_expected = lambda: exact_inverse_dft(case.read_inputs())
    case.check(atol=1e-7)


@pytest.mark.parametrize("suite", PASSING)
def test_number_of_cases_that_must_pass(suite):
    cases = map(load_case, folders(suite))
    assert sum(not (x.refusal_reasons() or x.is_random()) for x in cases) >= PASSING[suite]
