"""The language model in C++ and in Python: a tiny one against itself, SmolLM2 against PyTorch."""

import itertools
import json
import os
import random
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from safetensors.numpy import save_file
from tokenizers import pre_tokenizers

import ingot
from bench import models
from checkout import ROOT
from examples.llama import llama
from ingot import nn
from ingot.testing import Mismatch, capture_activations, check_model, compile_and_call, env
from processes import mpirun

PROSE = (ROOT / "README.md").read_text()


@pytest.fixture(scope="module")
def example(cli_path):
    def run(folder, prompt, *flags, status=0):
        command = [cli_path.resolve().with_name("llama"), folder, "-", *flags]
        result = subprocess.run(command, input=prompt.encode(), capture_output=True, check=False)
        assert result.returncode == status, result.stderr
        return result.stderr.decode() if status else [int(x) for x in result.stdout.split()]

    return run


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    steps = [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    options = {"initial_alphabet": steps[1].alphabet(), "special_tokens": ["<|end|>", "<|end|>!"]}
    tokenizer.train_from_iterator(
        [PROSE], tokenizers.trainers.BpeTrainer(vocab_size=500, **options)
    )
    tokenizer.save(str(folder / "tokenizer.json"))

    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = {"model_type": "llama", "hidden_size": 64, "rms_norm_eps": 1e-5, **heads}
    (folder / "config.json").write_text(json.dumps(config))
    layer = {f"self_attn.{x}_proj": (32 if x in "kv" else 64, 64) for x in "qkvo"}
    layer |= {"mlp.gate_proj": (96, 64), "mlp.up_proj": (96, 64), "mlp.down_proj": (64, 96)}
    layer |= {"input_layernorm": (64,), "post_attention_layernorm": (64,)}
    shapes = {f"model.layers.{i}.{name}": x for i in range(2) for name, x in layer.items()}
    shapes |= {"model.embed_tokens": (500, 64), "model.norm": (64,), "lm_head": (500, 64)}
    draw = np.random.default_rng(0).standard_normal
    weights = {
        f"{name}.weight": draw(x, "float32") / (4 if x[1:] else 1) for name, x in shapes.items()
    }
    save_file(weights, folder / "model.safetensors")
    return folder


def encode(folder, text):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


def generate(folder, prompt, count, **options):
    generator = llama.Generator(nn.Platform(**options), folder, 512)
    return list(itertools.islice(generator(encode(folder, prompt)), count))


def assert_tokenizes_alike(example, folder):
    pieces = [
        *"  \n\t\r'.,sS0٣²é日😀\u00a0\u2003\u0301",
        "'ll",
        "the",
        "<|end|>",
        "!",
        "<|im_end|>",
    ]
    text = PROSE + "".join(random.Random(0).choices(pieces, k=5000)) + "a" * 3000
    assert example(folder, text, "--tokenize") == encode(folder, text)


def test_the_tokenizer(example, tiny):
    assert_tokenizes_alike(example, tiny)


def test_the_tokenizer_takes_merges_as_strings(example, tiny, tmp_path):
    file = json.loads((tiny / "tokenizer.json").read_text())
    file["model"]["merges"] = [f"{first} {second}" for first, second in file["model"]["merges"]]
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    assert_tokenizes_alike(example, tmp_path)


def test_a_tokenizer_that_is_cut_short(example, tiny, tmp_path):
    (tmp_path / "tokenizer.json").write_bytes((tiny / "tokenizer.json").read_bytes()[:-9])
    assert "tokenizer.json is missing, or is not" in example(tmp_path, "a", "--tokenize", status=2)


def test_both_twins_decode_with_a_cache_what_one_pass_gives(example, tiny):
    prompt = PROSE[:600]
    tokens = generate(tiny, prompt, 20)
    assert example(tiny, prompt, "-n20", "--tokens") == tokens
    model = llama.Llama(nn.WeightStore(tiny), llama.Config(tiny))
    logits = compile_and_call(model, np.array([encode(tiny, prompt) + tokens[:-1]]), weights=tiny)
    assert logits[0, -20:].argmax(-1).tolist() == tokens
    assert len(set(tokens)) > 5


def test_both_twins_quantise_alike(example, tiny):
    assert example(tiny, "The", "-n9", "--tokens", "--quantize=int4") == generate(
        tiny, "The", 9, quantize="int4"
    )


def test_a_prompt_longer_than_the_cache(example, tiny):
    assert "the cache holds 8" in example(tiny, PROSE, "--context=8", status=2)
    with pytest.raises(ingot.UserError, match="the cache holds"):
        next(llama.Generator(env(), tiny, 8)(range(9)))


def assert_two_processes_share_it(cli_path, folder, *flags):
    def run(count):
        command = mpirun(count, cli_path.resolve().with_name("llama"), folder, "Once upon", *flags)
        job = subprocess.run(
            [*command, "--tokens", "--threads=1"], capture_output=True, text=True, check=True
        )
        return job.stdout.split(), [*map(float, re.findall(r"([\d.]+) MB", job.stderr))]

    (tokens, [megabytes]), (shared_tokens, shares) = run(1), run(2)
    assert len(set(tokens)) > 5
    assert shared_tokens == tokens
    assert len(shares) == 2
    assert max(shares) <= 0.6 * megabytes


def test_two_processes_give_the_same_tokens(cli_path, tiny):
    assert_two_processes_share_it(cli_path, tiny, "-n30")


@pytest.mark.full
def test_two_processes_give_smollms_tokens(cli_path):
    assert_two_processes_share_it(cli_path, models.language_model(), "-n64")


def test_killing_a_process_ends_the_job(cli_path, tiny):
    flags = ["--tokens", "--threads=1", "-n1000000", "--context=1000000"]
    command = mpirun(2, cli_path.resolve().with_name("llama"), tiny, "The", *flags)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        job.stdout.read(20)
        children = Path(f"/proc/{job.pid}/task").glob("*/children")
        ranks = [int(x) for path in children for x in path.read_text().split()]
        os.kill(ranks[-1], signal.SIGKILL)
        job.communicate(timeout=60)
    assert job.returncode != 0


@pytest.fixture(scope="module")
def smollm():
    import torch
    import transformers

    folder = models.language_model()
    return folder, transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@pytest.mark.full
def test_smollm_gives_the_tokens_of_transformers(example, smollm):
    import torch

    folder, theirs = smollm
    assert_tokenizes_alike(example, folder)
    prompt = "Once upon a time, in a small village by the sea,"
    ids = torch.tensor([encode(folder, prompt)])
    expected = theirs.generate(ids, do_sample=False, max_new_tokens=64)[0, ids.shape[1] :].tolist()
    assert len(expected) == 64
    assert generate(folder, prompt, 64) == example(folder, prompt, "-n64", "--tokens") == expected


@pytest.mark.full
def test_each_layer_of_smollm(smollm, tmp_path):
    import torch

    folder, theirs = smollm
    activations = tmp_path / "activations.safetensors"
    ids = torch.tensor([encode(folder, "The capital of France is Paris, which lies on the Seine.")])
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
