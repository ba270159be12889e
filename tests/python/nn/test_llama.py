"""The lesson in porting, in C++ and in Python."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
import torch
import transformers

import language_models
from bench import models
from examples.llama import llama
from ingot import nn
from ingot.testing import Mismatch, capture_activations, check_model
from processes import mpirun

PROMPT = language_models.prompt(40)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A folder, and the tokens that transformers gives after the prompt."""
    folder = tmp_path_factory.mktemp("tiny")
    original = language_models.save("llama", folder)
    tokens = original.generate(torch.tensor([PROMPT]), max_new_tokens=20, eos_token_id=[])
    return folder, tokens[0, len(PROMPT) :].tolist()


def test_the_python_twin(tiny):
    folder, expected = tiny
    assert list(llama.generate(folder, 20, PROMPT)) == expected


def test_the_cpp_twin_alone_and_on_two_processes(cli_path, tiny):
    folder, expected = tiny
    sizes = []
    for count in (1, 2):
        command = mpirun(count, cli_path.resolve().with_name("llama"), folder, 20, *PROMPT)
        job = subprocess.run(command, capture_output=True, text=True, check=True)
        assert [int(x) for x in job.stdout.split()] == expected
        sizes += map(int, re.findall(r"(\d+) bytes", job.stderr))
    assert len(sizes) == 3
    assert max(sizes[1:]) <= 0.6 * sizes[0]


def test_killing_a_process_ends_the_job(cli_path, tiny):
    command = mpirun(2, cli_path.resolve().with_name("llama"), tiny[0], 1_000_000, 5)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        job.stdout.read(20)
        children = Path(f"/proc/{job.pid}/task").glob("*/children")
        ranks = [int(x) for path in children for x in path.read_text().split()]
        os.kill(ranks[-1], signal.SIGKILL)
        job.communicate(timeout=60)
    assert job.returncode != 0


@pytest.mark.full
def test_each_layer_of_smollm(tmp_path):
    folder = models.language_model()
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    activations = tmp_path / "activations.safetensors"
    ids = torch.tensor([[504, 3575, 282, 4649, 314, 7042, 28, 527, 5721, 335, 260, 2843, 471, 30]])
    capture_activations(theirs, ids, activations)
    weights = nn.WeightStore(folder)
    model = llama.Llama(weights, llama.Config(folder))
    with pytest.warns(UserWarning, match="inputs"):
        assert len(check_model(model, weights, activations)) == 30 * 13 + 5

    damaged = {name: weights.tensor(name) for name in weights.names()}
    name = "model.layers.2.self_attn.o_proj"
    damaged[f"{name}.weight"] = damaged[f"{name}.weight"].T
    with pytest.warns(UserWarning), pytest.raises(Mismatch, match=f"the layer '{name}' departs"):
        check_model(model, damaged, activations)
