"""What CUDA's source computes on the emulated device."""

import re

import numpy as np
import pytest

import gpu_models
import ingot
import language_models
from bench import models
from bench.measure import relative_error
from onnx_cases import assert_outputs, load_folder

pytestmark = pytest.mark.usefixtures("in_tmp_path")

# The quick tests take one case in this many.
PARTS = 8

ON_TENSOR_CORES = [
    *((name, "") for name in gpu_models.GRAPHS if name.endswith(("16", "int8"))),
    ("matmul", "+tf32"),
]


@pytest.fixture
def run(gpu, ingot_cli):
    def run_there(model, inputs, target):
        np.savez("inputs.npz", **inputs)
        flags = ["--target", target, "--inputs", "inputs.npz", "--outputs", "outputs.npz"]
        environment = gpu.environment(LEVEL=target[3:5])
        assert ingot_cli("run", model, *flags, env=environment).stderr == ""
        return dict(np.load("outputs.npz"))

    return run_there


@pytest.mark.parametrize(
    ("schedule", "target"),
    [
        *((name, "sm_90") for name in gpu_models.GRAPHS),
        ("matmul", "sm_90+tf32"),
        *((name, f"sm_80{suffix}") for name, suffix in ON_TENSOR_CORES),
    ],
)
def test_each_schedule(gpu, schedule, target):
    model = gpu_models.model_for(schedule)
    gpu.compile(model, target)
    inputs = gpu_models.inputs_for(model)
    np.save("inputs.npy", inputs)
    script = """
        inputs = np.load("inputs.npy", allow_pickle=True).item()
        np.save("outputs.npy", ingot.load_module("model.so").run(inputs))
    """
    gpu.run(script, LEVEL=target[3:5])
    outputs = np.load("outputs.npy", allow_pickle=True).item()
    assert_outputs(
        outputs, ingot.compile(model).jit().run(inputs), **gpu_models.tolerance_for(schedule)
    )


@pytest.mark.parametrize(
    "part", [0, *(pytest.param(i, marks=pytest.mark.full) for i in range(1, PARTS))]
)
def test_small_graphs(test_data, part, run):
    for path in sorted(test_data.glob("onnx-cases/*/model.onnx"))[part::PARTS]:
        model, inputs, expected = load_folder(path.parent)
        assert_outputs(run(model, inputs, "sm_90"), expected, rtol=1e-3, atol=1e-5)


@pytest.mark.full
@pytest.mark.parametrize("name", ["resnet18", "minilm"])
def test_large_models_match_the_cpu(name, run):
    inputs = models.token_inputs(2, 37) if name == "minilm" else models.image_inputs()
    ours = run(models.fetch(name), inputs, "sm_90")
    cpus = ingot.compile(models.fetch(name)).jit().run(inputs)
    assert relative_error([ours[x] for x in cpus], [*cpus.values()]) < 1e-5


def test_text_is_generated_on_the_device_that_was_chosen(gpu, ingot_cli, tmp_path):
    language_models.save("mistral", tmp_path / "model")
    command = ["generate", "model", language_models.PROSE[:400].strip(), "--max-tokens", 6]
    command += ["--temperature", 0]
    on_cpu = ingot_cli(*command, env=gpu.environment()).stdout
    assert not (tmp_path / "log").exists()
    assert (
        ingot_cli(*command, "--device=cuda:1", env=gpu.environment(DEVICES=2)).stdout
        == on_cpu
        != ""
    )
    assert set(re.findall(r"\bload .", (tmp_path / "log").read_text())) == {"load 1"}
