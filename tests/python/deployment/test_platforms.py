"""Published models give their expected results on each platform that Ingot compiles for."""

import io
import subprocess

import numpy as np
import pytest

import ingot
from checkout import ROOT
from onnx_cases import assert_outputs, load_folder

REAL_MODELS = ["mnist-8", "paddleocr-cls", "yunet-n-320", "magika-v3_3", "silero-vad"]
PARTS = 16


def run_with_musl(executable, inputs, expected, folder):
    """It speaks the protocol of caller.c."""
    executable.export_library(folder / "model.a")
    caller = ROOT / "tests/compile/caller.c"
    flags = ["-static", "-DIS_LINKED", f"-I{ROOT}/include", "-o", "call"]
    subprocess.run(["musl-gcc", caller, "model.a", *flags], cwd=folder, check=True)
    main = executable.jit()["main"]
    given = [inputs[x.name] for x in main.inputs]
    request = b"".join(np.int64([*x.shape, x.nbytes]).tobytes() + x.tobytes() for x in given)
    result = subprocess.run([folder / "call", "2"], input=request, capture_output=True, check=True)
    reply = io.BytesIO(result.stdout)

    def read(like):
        shape = np.frombuffer(reply.read(8 * like.ndim), np.int64)
        return np.frombuffer(reply.read(shape.prod() * like.itemsize), like.dtype).reshape(shape)

    return {x.name: read(expected[x.name]) for x in main.outputs}


def check(case, folder, atol):
    model, inputs, expected = load_folder(case)
    try:
        executable = ingot.compile(model)
    except ingot.UserError:
        # Some inputs decide axes or ranks.
        integers = {name: x for name, x in inputs.items() if x.dtype.kind in "bi"}
        executable = ingot.compile(model, constants=integers)
    outputs = run_with_musl(executable, inputs, expected, folder)
    assert_outputs(outputs, expected, rtol=1e-3, atol=atol)


@pytest.mark.parametrize(
    "part", [0, *(pytest.param(x, marks=pytest.mark.full) for x in range(1, PARTS))]
)
def test_small_graphs(test_data, part, tmp_path, subtests):
    for model in sorted(test_data.glob("onnx-cases/*/model.onnx"))[part::PARTS]:
        with subtests.test(model.parent.name):
            check(model.parent, tmp_path, 1e-5)


@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_model(test_data, name, tmp_path):
    check(test_data / "real" / name, tmp_path, 1e-4)
