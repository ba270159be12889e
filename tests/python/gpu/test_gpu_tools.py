"""What `verify` and the messages make of GPUs, and what a fork does to them."""

import json
import subprocess
import sys
import textwrap

import numpy as np
import onnx
import pytest

import ingot
import small_models
from bench.measure import relative_error

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def save(graph, inputs, opset=21, **weights):
    """Gives the flags that name the model and its inputs."""
    header = f'<ir_version: 10, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(f"{header} g {graph}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    onnx.save(model, "model.onnx")
    np.savez("inputs.npz", **inputs)
    return ["model.onnx", "--inputs", "inputs.npz"]


def save_layers():
    graph = """(float[1,16,12,12] x) => (float[1,32,12,200] y) {
        c = Conv<pads=[1,1,1,1]>(x, filters) r = Relu(c) y = MatMul(r, w) }"""
    inputs = {"x": normal(1, 16, 12, 12)}
    return save(graph, inputs, filters=normal(32, 16, 3, 3), w=normal(12, 200))


def save_attention(dtype, name):
    """The errors of the last head, whose values are large, dwarf the typical result."""
    heads = f"{name}[1,3,96,32]"
    graph = f"({heads} q, {heads} k, {heads} v) => ({heads} y) {{ y = Attention(q, k, v) }}"
    inputs = {x: normal(1, 3, 96, 32, dtype=dtype, seed=ord(x)) for x in "qkv"}
    inputs["q"] /= 50
    inputs["v"][:, -1] *= 100
    return save(graph, inputs, opset=23)


@pytest.mark.parametrize("target", ["opencl+tf32", "sm_90+tf32"])
def test_verify_expects_tf32(gpu, ingot_cli, target):
    flags = [*save_layers(), "--target", target, "--json"]
    report = json.loads(ingot_cli("verify", *flags, env=gpu.environment()).stdout)
    assert report["outputs"][0]["compiled_error"] > 1e-4
    assert report["rounding"]["cause"] == "accumulation"


def test_verify_expects_equal_numbers_to_round_alike(ingot_cli):
    graph = "(float[64,2048] x, float[2048,64] w) => (float[64,64] y) { y = MatMul(x, w) }"
    inputs = {"x": np.full((64, 2048), 1.0004, "float32"), "w": np.full((2048, 64), 2.0009, "f4")}
    ingot_cli("verify", *save(graph, inputs), "--target", "opencl+tf32")


@pytest.mark.parametrize(
    ("dtype", "name", "target"),
    [("float16", "float16", "opencl"), ("float32", "float", "opencl+tf32")],
)
def test_verify_expects_rounded_attention_weights(ingot_cli, dtype, name, target):
    ingot_cli("verify", *save_attention(dtype, name), "--target", target)


def test_verify_expects_unrounded_weights_in_blocks(ingot_cli):
    graph = """(float16[3,256] x) => (float16[3,256] y) {
        w = DequantizeLinear<axis=0, block_size=32>(codes, scales)
        h = MatMul(x, w) y = MatMul(h, w) }"""
    x = normal(3, 256, dtype="float16")
    x[0] *= 100
    random = np.random.default_rng(0)
    codes = random.integers(-127, 128, (256, 256), "int8")
    scales = random.uniform(5e-4, 1e-3, (8, 256)).astype("float16")
    flags = [*save(graph, {"x": x}, codes=codes, scales=scales), "--target", "opencl"]
    assert "grouped" in ingot_cli("inspect", "model.onnx", "--target", "opencl").stdout
    ingot_cli("verify", *flags)


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_bfloat16_on_tensor_cores(gpu, ingot_cli, tmp_path, target):
    flags = [*save_layers(), "--target", target, "--precision", "bf16", "--dump-to", "dump"]
    environment = gpu.environment(LEVEL=target[3:])
    assert "note" not in ingot_cli("run", *flags, "--outputs", "y.npz", env=environment).stderr
    assert "Mma_bf16" in (tmp_path / "dump/kernels.cu").read_text()

    def rounded(x):
        return ((x.view("uint32") + 0x8000) & 0xFFFF0000).view("float32").astype("float64")

    initializers = onnx.load("model.onnx").graph.initializer
    filters, w = (rounded(onnx.numpy_helper.to_array(x)) for x in initializers)
    padded = np.pad(rounded(np.load("inputs.npz")["x"])[0], [(0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    hidden = np.einsum("chwij,ocij->ohw", windows, filters).clip(0).astype("float32")
    # A few of the hidden numbers lie so near a tie that they round the other way.
    assert (
        relative_error([np.load("y.npz")["y"][0]], [(rounded(hidden) @ w).astype("float32")]) < 5e-4
    )


FORKS = """
    import multiprocessing, os, signal, sys
    import numpy as np, ingot, pytest
    x = np.ones((1, 3), "float32")
    module = ingot.load_module("model.so")
    before = module["main"](x)

    def call(_):
        module["main"](x)

    if (child := os.fork()) == 0:
        signal.alarm(60)
        for use in [lambda: call(0), lambda: ingot.load_module("model.so"),
                    lambda: ingot.load_module("other.so")]:
            with pytest.raises(ingot.UserError, match='"spawn"'):
                use()
        assert np.array_equal(ingot.compile("model.onnx")["main"](x), before)
        del module
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
    with multiprocessing.get_context("fork").Pool(1) as pool:
        with pytest.raises(ingot.UserError, match='"spawn"'):
            pool.map_async(call, [0]).get(60)
    assert np.array_equal(module["main"](x), before)
    # A program that is started afresh has a driver of its own.
    assert os.spawnl(os.P_WAIT, sys.executable, sys.executable, "-c",
                     "import ingot; ingot.load_module('other.so')") == 0
"""


@pytest.mark.parametrize("target", ["opencl", "sm_90"])
def test_the_child_of_a_fork_is_refused(gpu, tmp_path, target):
    gpu.compile(small_models.dense(), target)
    (tmp_path / "other.so").write_bytes((tmp_path / "model.so").read_bytes() + b"\0")
    gpu.run(FORKS)


def test_a_child_may_be_the_first_to_open_the_driver():
    ingot.compile(small_models.dense(), "opencl").export_library("model.so")
    script = """
        import os, numpy as np, ingot
        child = os.fork()
        assert child == 0 or os.waitpid(child, 0)[1] == 0
        ingot.load_module("model.so")["main"](np.ones((1, 3), "float32"))
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True, timeout=120)


def test_a_gpu_that_is_too_old(gpu, ingot_cli):
    for target in ["sm_75", "sm_70,sm_90", "sm_75+tf32"]:
        with pytest.raises(ingot.UserError, match="Ingot needs sm_80 or later"):
            ingot.Target(target)
    old = gpu.environment(LEVEL=75, DEVICES=2)
    assert "unusable: Ingot needs sm_80 or later" in ingot_cli("devices", env=old).stdout
    listed = json.loads(ingot_cli("devices", "--json", env=old).stdout)
    cuda = [(x["number"], x["usable"]) for x in listed if x["device"] == "cuda"]
    assert cuda == [(0, False), (1, False)]


def test_a_level_that_nvrtc_lacks(gpu, ingot_cli):
    onnx.save(small_models.dense(), "model.onnx")
    command = ["compile", "model.onnx", "--target", "sm_81", "-o", "model.so"]
    message = ingot_cli(*command, env=gpu.environment(), status=2).stderr
    assert "can't compile for sm_81" in message
    assert "\\x" not in message


@pytest.mark.parametrize("command", [["inspect"], ["compile", "-o", "model.so"]])
@pytest.mark.parametrize(("device", "target"), [("cuda", "cuda"), ("cpu", "host")])
def test_a_command_that_runs_nothing_wants_a_target(ingot_cli, command, device, target):
    message = ingot_cli(*command, "model.onnx", "--device", device, status=2).stderr
    assert f"use --target {target}" in message


def test_a_reproducible_run_takes_the_cpu(gpu, ingot_cli):
    onnx.save(small_models.dense(), "model.onnx")
    flags = ["model.onnx", "--device", "auto", "--reproducible", "--json"]
    assert json.loads(ingot_cli("bench", *flags, env=gpu.environment()).stdout)["device"] == "cpu"
