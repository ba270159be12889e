"""The schedules for GPUs and the runtime around them, on PoCL and under Oclgrind."""

import json
import os
import subprocess

import numpy as np
import pytest

import gpu_models
import ingot
import language_models
import small_kernels
import small_models
from bench import models
from bench.measure import relative_error
from ingot import nn
from onnx_cases import assert_outputs, load_folder

pytestmark = pytest.mark.usefixtures("in_tmp_path")

# Every kernel is compiled twice over, so the quick tests take one case in this many.
PARTS = 8


@pytest.mark.parametrize(
    "part", [0, *(pytest.param(i, marks=pytest.mark.full) for i in range(1, PARTS))]
)
def test_small_graphs(test_data, part, ingot_cli):
    for model in sorted(test_data.glob("onnx-cases/*/model.onnx"))[part::PARTS]:
        flags = ["--inputs", model.with_name("inputs.npz"), "--outputs", "out.npz"]
        assert ingot_cli("run", model, "--device", "opencl", *flags).stderr == ""
        assert_outputs(dict(np.load("out.npz")), load_folder(model.parent)[2], rtol=1e-3, atol=1e-5)


@pytest.mark.full
@pytest.mark.parametrize("name", ["resnet18", "minilm"])
def test_large_models_match_the_cpu(name):
    inputs = models.token_inputs(2, 37) if name == "minilm" else models.image_inputs()
    ours, cpus = (
        ingot.compile(models.fetch(name), x).jit().run(inputs) for x in ("opencl", "host")
    )
    assert relative_error([*ours.values()], [*cpus.values()]) < 1e-5


def run_under_oclgrind(*command):
    checked = subprocess.run(
        ["oclgrind", "--data-races", "--uniform-writes", "--check-api", *command],
        capture_output=True,
        text=True,
        check=False,
    )
    assert (checked.returncode, checked.stderr.removeprefix("Compiling the model\n")) == (0, "")
    return checked.stdout


@pytest.mark.parametrize("schedule", gpu_models.GRAPHS)
def test_oclgrind_finds_no_race_and_no_stray_access(schedule, ingot_cli, cli_path):
    model = gpu_models.model_for(schedule)
    inputs = gpu_models.inputs_for(model)
    ingot.compile(model, "opencl").export_library("model.so")
    described = json.loads(ingot_cli("inspect", "model.so", "--json").stdout)
    steps = described["functions"][0]["steps"]
    assert schedule in [gpu_models.kind_of(step["schedule"]) for step in steps]

    for name, x in inputs.items():
        x.tofile(name)
    values = [
        f"--input={'x'.join(map(str, x.shape))}x{x.dtype.name}=@{name}"
        for name, x in inputs.items()
    ]
    run_under_oclgrind(cli_path, "run", "model.so", *values, "--outputs", "out.npz")
    expected = ingot.compile(model).jit().run(inputs)
    outputs = {name: x.view(expected[name].dtype) for name, x in np.load("out.npz").items()}
    assert_outputs(outputs, expected, **gpu_models.tolerance_for(schedule))


@pytest.mark.full
def test_oclgrind_finds_none_in_paged_attention_and_weights_in_blocks(
    ingot_cli, cli_path, tmp_path
):
    language_models.save("llama", tmp_path / "model", num_hidden_layers=1)
    command = ["generate", "model", "The work", "--max-tokens=2", "--temperature=0"]
    command += ["--quantize=int4", "--context=64"]
    # Oclgrind can't run all that its optimiser makes, and counts k20's local memory as k2's.
    flags = ["--build-options", "-cl-opt-disable", "--local-mem-size", str(1 << 17)]
    text = run_under_oclgrind(*flags, cli_path, *command, "--device=opencl")
    assert text == ingot_cli(*command).stdout != ""


def test_kernels_write_to_arguments_that_may_overlap():
    kernels = ingot.compile([small_kernels.saxpy, small_kernels.softmax], "opencl")
    x = np.random.default_rng(0).standard_normal((200, 9), np.float32)
    y = np.zeros_like(x)
    kernels["softmax"](x, y)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    powers = np.float32([1, 0, 0, 0, 0])
    kernels["saxpy"](2, powers[:-1], powers[1:])
    assert powers.tolist() == [1, 2, 4, 8, 16]


def test_a_kernel_reads_its_tables():
    x = np.float32([3.5, -1, 2000.25, 7, 0])
    actual, expected = np.zeros((2, 4), np.float32)
    ingot.compile(small_kernels.Curve, "opencl")["Curve"](x, actual)
    small_kernels.Curve.__wrapped__(x, expected)
    np.testing.assert_array_equal(actual, expected)


def test_state_stays_on_the_device(test_data):
    model = test_data / "micro" / "models" / "mnist_lstm_int8.tflite"
    ours, cpus = (ingot.compile(model, target).jit() for target in ("opencl", "host"))
    [given] = ours.inputs
    x = np.random.default_rng(0).integers(-128, 128, given.shape, np.int8)
    for _ in range(3):
        np.testing.assert_array_equal(ours["main"](x), cpus["main"](x))


def test_a_platform_binds_weights_there():
    platform = nn.Platform(target="opencl")
    weights = nn.WeightStore({"weight": small_models.WEIGHTS.T})
    x = np.ones((2, 3), np.float32)
    model = platform.compile(nn.Linear(weights), x).bind(weights)
    assert (platform.device, model.module.device) == ("opencl", "opencl")
    np.testing.assert_array_equal(model(x), x @ small_models.WEIGHTS)


def test_the_tools(ingot_cli):
    with open("dense.onnx", "wb") as file:
        file.write(small_models.dense().SerializeToString())
    flags = ["dense.onnx", "--device", "opencl", "--input", "2x3xf32=1"]
    ingot_cli("verify", *flags)
    report = json.loads(ingot_cli("bench", *flags, "--profile", "--json").stdout)
    [step] = report["steps"]
    assert (report["device"], gpu_models.kind_of(step["schedule"])) == ("opencl", "matmul")
    assert step["mean_ms"] > 0
    assert "runs on opencl" in ingot_cli("bench", *flags, "--profile").stdout
    listed = json.loads(ingot_cli("devices", "--json").stdout)
    assert {"cpu", "opencl"} <= {x["device"] for x in listed}
    assert sum(x["auto"] for x in listed) == 1


def test_refusals(ingot_cli, tmp_path):
    ingot.compile(small_models.dense(), "opencl").export_library("model.so")
    run = ["run", "model.so", "--fill-mode", "ones"]
    assert "libOpenCL.so.1" in ingot_cli("inspect", "model.so").stdout
    assert "is for opencl" in ingot_cli(*run, "--device", "cpu", status=2).stderr
    without = os.environ | {"OCL_ICD_VENDORS": str(tmp_path)}
    assert "OpenCL finds no device" in ingot_cli(*run, status=2, env=without).stderr
    for target in ["sm_9x", "cuda,host", "opencl+fast", "sm_"]:
        with pytest.raises(ingot.UserError, match="unknown target"):
            ingot.Target(target)


def test_a_module_outlives_a_lack_of_memory():
    model = small_models.parse("""g (float[n] x) => (float[n] y) <int64[1] one = {1}> {
        column = Unsqueeze(x, one) square = Add(column, x)
        sums = CumSum(square, one) y = ReduceMax<keepdims=0>(sums, one) }""")
    function = ingot.compile(model, "opencl")["main"]
    with pytest.raises(ingot.UserError, match="the GPU has no room for another"):
        function(np.ones(1_000_000, np.float32))
    assert function(np.ones(2, np.float32)).tolist() == [4, 4]
