"""Each architecture against transformers."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import ingot
import language_models
from ingot.generate import LanguageModel
from language_models import prompt, tokens_of


def assert_as_transformers(model, original, tokens):
    expected = original(torch.tensor([tokens])).logits[0].numpy()
    np.testing.assert_allclose(model.logits(tokens), expected, rtol=1e-4, atol=1e-4)
    greedy = original.generate(
        torch.tensor([tokens]), max_new_tokens=32, do_sample=False, eos_token_id=[]
    )
    ours = model.generate(tokens, max_tokens=32, ignore_end=True)
    assert tokens_of(ours) == greedy[0, len(tokens) :].tolist()


@pytest.mark.parametrize("name", language_models.CONFIGS)
def test_a_seeded_model(name, tmp_path):
    original = language_models.save(name, tmp_path)
    model = LanguageModel(tmp_path, context=512 if name == "phi3 long" else None)
    assert_as_transformers(model, original, prompt(150))


@pytest.mark.full
@pytest.mark.parametrize("size", ["135M", "360M"])
def test_smollm(size):
    name = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    original = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model = LanguageModel(name, cache_type="float32")
    tokens = model.encode(" ".join(language_models.PROSE.split())[1000:1400])
    assert_as_transformers(model, original.requires_grad_(False), tokens)


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps({k: x for k, x in config.items() if x != ()}))


@pytest.mark.parametrize(
    "changes",
    [{"rms_norm_eps": 0.1}, {"hidden_act": "relu"}, {"rope_parameters": {"rope_theta": 50.0}}],
)
def test_the_cache_tells_models_with_the_same_weights_apart(tiny, tiny_folder, tmp_path, changes):
    shutil.copytree(tiny_folder, tmp_path, dirs_exist_ok=True)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    tokens = range(5, 25)
    assert abs(LanguageModel(tmp_path).logits(tokens) - tiny.logits(tokens)).max() > 1e-3


def test_the_older_keys_of_rope(tmp_path):
    language_models.save("llama 3", tmp_path)
    expected = LanguageModel(tmp_path).logits(prompt(70))
    rope = json.loads((tmp_path / "config.json").read_text())["rope_parameters"]
    edit_config(tmp_path, rope_parameters=(), rope_theta=rope.pop("rope_theta"), rope_scaling=rope)
    np.testing.assert_array_equal(LanguageModel(tmp_path).logits(prompt(70)), expected)


def test_the_text_part_of_a_multimodal_gemma_with_the_older_keys(tmp_path):
    language_models.save("gemma3", tmp_path)
    expected = LanguageModel(tmp_path).logits(prompt(70))
    scaling = {"rope_type": "linear", "factor": 8.0}
    edit_config(tmp_path, rope_parameters=(), layer_types=(), rope_scaling=scaling)
    text = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gemma3", "text_config": text}))
    weights = safetensors.torch.load_file(tmp_path / "model.safetensors")
    renamed = {f"language_model.{k}": x.clone() for k, x in weights.items()}
    safetensors.torch.save_file(renamed, tmp_path / "model.safetensors")
    np.testing.assert_array_equal(LanguageModel(tmp_path).logits(prompt(70)), expected)


@pytest.mark.parametrize(
    ("dtype", "options", "bytes_of_weight", "error"),
    [
        (torch.bfloat16, {"cache_type": "float32"}, 2, 1e-5),
        (torch.float16, {}, 2, 2e-3),
        (torch.float32, {"cache_type": "float8_e4m3fn"}, 4, 0.1),
        # The errors of 15 products add up, each of about 0.9% or 9%.
        (torch.float32, {"quantize": "int8"}, 8.5 / 8, 0.009 * 15**0.5),
        (torch.bfloat16, {"quantize": "int4"}, 5.4 / 8, 0.09 * 15**0.5),
    ],
)
def test_narrow_types(tmp_path, dtype, options, bytes_of_weight, error):
    original = language_models.save(
        "llama", tmp_path, dtype, hidden_size=384, intermediate_size=768
    )
    model = LanguageModel(tmp_path, **options)
    expected = original(torch.tensor([prompt(70)])).logits[0].numpy()
    assert np.linalg.norm(model.logits(prompt(70)) - expected) < error * np.linalg.norm(expected)
    matrices = original.num_parameters(exclude_embeddings=True)
    assert 0.8 < model.engine.weight_bytes / (bytes_of_weight * matrices) < 1.1


@pytest.mark.parametrize("device", ["opencl", "cuda"])
def test_on_a_gpu(tmp_path, device):
    if not ingot.device_count(device):
        pytest.skip(f"there is no {device} device")
    original = language_models.save("mistral", tmp_path)
    assert_as_transformers(LanguageModel(tmp_path, device=device), original, prompt(70))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mamba"}, "architecture 'mamba' is not supported; these are: gemma3"),
        ({"model_type": ()}, "lacks 'model_type'"),
        ({"num_hidden_layers": 3}, "has 3 layers, but its weights only 2"),
        ({"num_attention_heads": 0}, "'num_attention_heads' must be a whole number above 0"),
        ({"num_attention_heads": "4"}, "'num_attention_heads' can't be of the type string"),
        ({"num_key_value_heads": 3}, "4 heads of queries can't share 3"),
        ({"num_key_value_heads": 4}, "gives a layer 64 outputs, but the weights are"),
        ({"rope_parameters": {"rope_type": "spiral"}}, "rope scaling 'spiral'"),
        ({"hidden_act": "mish"}, "activation 'mish'"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantised by 'awq'"),
    ],
)
def test_a_bad_configuration_is_named(tiny_folder, tmp_path, changes, message):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    edit_config(folder, **changes)
    with pytest.raises(ingot.UserError, match=f"^{folder}: .*{message}"):
        LanguageModel(folder)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_file_that_is_cut_short_is_named(tiny_folder, tmp_path, name):
    path = shutil.copytree(tiny_folder, tmp_path / "model") / name
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ingot.UserError, match=name):
        LanguageModel(path.parent)
