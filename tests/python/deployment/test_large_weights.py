"""Weights go from the model's file to the artifact without being linked, or held twice."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ingot
import small_models

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def save_layers(path, count, width):
    """Returns the weights. Their names vary in length, so most are not aligned in the file."""
    random = np.random.default_rng(0)
    weights = [random.random((width, width), np.float32) / width for _ in range(count)]
    names = [f"w{i}{'_' * (i % 3)}" for i in range(count)]
    layers = "\n".join(f"x{i + 1} = MatMul(x{i}, {name})" for i, name in enumerate(names))
    row = f"float[2,{width}]"
    model = small_models.parse(f"g ({row} x0) => ({row} x{count}) {{ {layers} }}")
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights, names))
    onnx.save(model, path)
    return weights


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


WAYS = {
    "export": lambda path: ingot.compile(path).export_library("model.so"),
    "external": lambda path: ingot.compile(path).export_library("model.so", external_weights=True),
    "jit": lambda path: ingot.compile(path).jit(),
    "session": ingot.InferenceSession,
}


@pytest.mark.parametrize("way", WAYS)
def test_a_compile_holds_the_weights_once(way):
    save_layers("small.onnx", 2, 64)
    size = sum(x.nbytes for x in save_layers("large.onnx", 24, 1024))
    environment = os.environ | {"INGOT_CACHE_DIR": "cache", "PYTHONPATH": os.pathsep.join(sys.path)}
    growth = subprocess.check_output([sys.executable, __file__, way], env=environment)
    assert int(growth) < 1.5 * size


@pytest.mark.parametrize("options", [{}, {"quantize": "int8"}])
def test_weights_need_no_alignment_in_their_file(options):
    weights = save_layers("model.onnx", 4, 160)
    content = Path("model.onnx").read_bytes()
    assert any(content.find(x.tobytes()) % 4 for x in weights)
    x = np.ones((2, 160), np.float32)
    result = ingot.compile("model.onnx", **options)["main"](x)
    assert_allclose(result, np.linalg.multi_dot([x, *weights]), rtol=0.01 if options else 1e-5)


def test_loading_changes_nothing_that_an_executable_writes():
    save_layers("model.onnx", 4, 160)
    executable = ingot.compile("model.onnx", "x86-64-v2,x86-64-v3")
    executable.export_library("before.so", name="model")
    x = np.ones((2, 160), np.float32)
    with ThreadPoolExecutor(4) as threads:
        modules = list(threads.map(lambda _: executable.jit(force_recompile=True), range(4)))
    executable.export_library("after.so", name="model")
    assert Path("before.so").read_bytes() == Path("after.so").read_bytes()
    for module in modules:
        assert_array_equal(module["main"](x), ingot.load_module("before.so")["main"](x))


@pytest.mark.parametrize("strip", ["strip", "llvm-strip-22"])
@pytest.mark.parametrize("target", ["host", "x86-64-v2,x86-64-v4"])
def test_a_stripped_artifact_keeps_its_weights(strip, target):
    if not shutil.which(strip):
        pytest.skip(f"{strip} is not installed")
    weights = save_layers("model.onnx", 2, 100)
    ingot.compile("model.onnx", target).export_library("model.so")
    done = subprocess.run([strip, "model.so"], capture_output=True, check=True)
    assert not done.stderr
    x = np.ones((2, 100), np.float32)
    assert_allclose(ingot.load_module("model.so")["main"](x), x @ weights[0] @ weights[1], 1e-5)


if __name__ == "__main__":
    WAYS[sys.argv[1]]("small.onnx")
    before = peak_bytes()
    WAYS[sys.argv[1]]("large.onnx")
    print(peak_bytes() - before)
