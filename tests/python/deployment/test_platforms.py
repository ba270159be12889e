"""Published models give their expected results on each platform that Ingot compiles for."""

import pytest

import platforms
from onnx_cases import REAL_MODELS, assert_outputs, compile_case, load_folder

PARTS = 32

pytestmark = pytest.mark.parametrize(
    ("target", "run"),
    [
        ("host", platforms.with_musl),
        ("wasm32", platforms.under_node),
        ("host", platforms.under_wine),
    ],
    ids=["musl", "node", "wine"],
)


def check(target, run, case, folder, atol):
    model, inputs, expected = load_folder(case)
    outputs = run(*compile_case(model, inputs, target), expected, folder)
    assert_outputs(outputs, expected, rtol=1e-3, atol=atol)


@pytest.mark.parametrize(
    "part", [0, *(pytest.param(x, marks=pytest.mark.full) for x in range(1, PARTS))]
)
def test_small_graphs(target, run, test_data, part, tmp_path, subtests):
    for model in sorted(test_data.glob("onnx-cases/*/model.onnx"))[part::PARTS]:
        with subtests.test(model.parent.name):
            check(target, run, model.parent, tmp_path, 1e-5)


@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_model(target, run, test_data, name, tmp_path):
    check(target, run, test_data / "real" / name, tmp_path, 1e-4)
