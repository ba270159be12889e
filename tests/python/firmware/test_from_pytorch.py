"""A network that PyTorch trains reaches two boards, by the manual's own commands."""

import json
import os
import subprocess
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import ingot
from checkout import code_blocks
from firmware import flash_archive, run_on_board, stages_with_floats


def weight_bytes(archive):
    with tarfile.open(archive) as files:
        metadata = json.load(files.extractfile("./metadata.json"))
    return max(x["weight_bytes"] for x in metadata["ingot"]["variants"])


@pytest.fixture
def one_thread():
    """On a busy machine, OpenMP's threads make such small layers many times slower."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("in_tmp_path", "one_thread")
def test_from_pytorch_to_a_board(ingot_cli, cli_path, monkeypatch):
    def instructions(project):
        report = ingot_cli("bench", "--device=micro", project, "--json").stdout
        return json.loads(report)["instructions"]

    names = {}
    exec(code_blocks("microcontrollers.md", "python")[0], names)
    guide = SimpleNamespace(**names)
    monkeypatch.setenv("PATH", str(cli_path.parent), prepend=os.pathsep)
    subprocess.run(["sh", "-ec", code_blocks("microcontrollers.md", "sh")[1]], check=True)

    images, labels = guide.images[1400:], guide.labels[1400:].numpy()
    on_host = ingot.load_module("digits.so")["main"]
    scores = np.concatenate([on_host(x) for x in images[:, None].numpy()])
    float_accuracy = np.mean(guide.model(images).argmax(1).numpy() == labels)
    accuracy = np.mean(scores.argmax(1) == labels)
    assert float_accuracy > 0.9
    assert accuracy >= float_accuracy - 0.01
    for project in Path("m4"), Path("rv32"):
        for i in range(5):
            outputs = run_on_board(ingot_cli, project, {"input": images[i, None]})
            np.testing.assert_array_equal(outputs, [scores[i, None]])

    ingot.compile(guide.program, target="cortex-m4").export_library("floats.tar")
    floats = flash_archive(ingot_cli, Path("floats.tar"), "mps2_an386")
    assert instructions("m4") <= instructions(floats) / 2
    assert weight_bytes("digits_m4.tar") <= weight_bytes("floats.tar") / 3


@pytest.mark.parametrize(
    "name",
    ["ReLU6", "Hardswish", "Hardsigmoid", "LeakyReLU", "ELU", "SiLU", "GELU", "Softplus", "Mish"],
)
def test_an_activation_leaves_no_floats_between_layers(name, tmp_path):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(16, 32), getattr(torch.nn, name)(), torch.nn.Linear(32, 8)]
    samples = 8 * torch.randn(24, 4, 16)
    reports = []
    ingot.compile(
        torch.export.export(torch.nn.Sequential(*layers), (samples[0],)),
        target="micro",
        quantize="int8",
        calibrate={"input": samples},
        on_calibrated=reports.append,
        dump_to=tmp_path,
    )
    assert reports[0].error < 0.06
    # Only the input is quantised, and the output dequantised.
    assert len(stages_with_floats(tmp_path)) == 2
