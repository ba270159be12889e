"""GGUF files, against the gguf package."""

import struct

import gguf
import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType as Type

import ingot
import language_models
from bench.language.gguf_files import finish, write_gguf
from ingot import nn
from ingot.generate import LanguageModel
from language_models import prompt

KEPT = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]


def random_blocks(kind, rows, columns):
    """Any bytes whose scales are moderate."""
    elements, size = gguf.GGML_QUANT_SIZES[Type[kind]]
    blocks = np.random.default_rng(0).integers(256, size=(200_000, size), dtype=np.uint8)
    with np.errstate(all="ignore"):
        largest = abs(gguf.dequantize(blocks, Type[kind])).max(1)
    return blocks[(largest > 0.1) & (largest < 10)][: rows * columns // elements].reshape(rows, -1)


def write(path, tensors, **options):
    writer = gguf.GGUFWriter(path, "test", **options)
    writer.add_array("test.list", [["a", "b"], ["c"]])
    for name, (kind, x) in tensors.items():
        writer.add_tensor(name, x, raw_dtype=Type[kind])
    finish(writer)
    return path


@pytest.mark.parametrize("kind", [*KEPT, "Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS"])
def test_quantised_weights(kind, tmp_path):
    blocks = random_blocks(kind, 96, 512)
    expected = gguf.dequantize(blocks, Type[kind])
    store = nn.WeightStore(write(tmp_path / "w.gguf", {"layer.weight": (kind, blocks)}))
    np.testing.assert_allclose(store.tensor("layer.weight"), expected, rtol=1e-6, atol=1e-6)

    # Rows whose groups are whole numbers up to 127 lose nothing as bytes.
    x = np.random.default_rng(0).integers(-127, 128, (11, 512)).astype(np.float32)
    x[:, ::16] = 127
    rows = np.array([95, 0, 7])
    layers = nn.Linear(store["layer"]), nn.Embedding(store["layer"])
    program = nn.Platform().compile(lambda x, rows: (layers[0](x), layers[1](rows)), x, rows)
    model = program.bind(store)
    product, taken = model(x, rows)
    np.testing.assert_allclose(product, x @ expected.T, rtol=1e-4, atol=0.02)
    np.testing.assert_allclose(taken, expected[rows], rtol=1e-6, atol=1e-6)
    if kind in KEPT:
        assert model.weight_bytes <= 2.05 * blocks.nbytes, "the table, and the same bits in panels"


@pytest.mark.parametrize(
    ("kind", "dtype"), [("F32", "float32"), ("F16", "float16"), ("BF16", "bfloat16")]
)
def test_floats_keep_their_type(kind, dtype, tmp_path):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    store = nn.WeightStore(write(tmp_path / "w.gguf", {"x": (kind, gguf.quantize(x, Type[kind]))}))
    assert store.tensor("x").dtype == dtype
    np.testing.assert_array_equal(store.tensor("x").astype(np.float32), x)


def test_a_type_with_a_codebook_is_an_error_only_where_it_is_used(tmp_path):
    tensors = {"a": ("IQ2_XS", np.zeros((1, 74), np.uint8)), "b": ("F32", np.ones(3, np.float32))}
    store = nn.WeightStore(write(tmp_path / "w.gguf", tensors))
    assert store.tensor("b").tolist() == [1, 1, 1]
    with pytest.raises(ingot.UserError, match="'a' has the type 'iq2_xs'"):
        store.weight("a")


def test_a_split_file(tmp_path):
    tensors = {x: ("F32", np.full(2, i, np.float32)) for i, x in enumerate("abc")}
    write(tmp_path / "w.gguf", tensors, split_max_tensors=2)
    assert nn.WeightStore(tmp_path / "w-00001-of-00002.gguf").tensor("c").tolist() == [2, 2]
    with pytest.raises(ingot.UserError, match="name the first"):
        nn.WeightStore(tmp_path / "w-00002-of-00002.gguf")


def test_a_damaged_file_is_named(tmp_path):
    path = write(tmp_path / "w.gguf", {"x": ("Q8_0", np.zeros((16, 34), np.uint8))})
    whole = path.read_bytes()
    cases = [(whole[:i], "") for i in range(0, len(whole), 7)]
    cases += [
        (whole[:4] + struct.pack(x, 3 if ">" in x else 9) + whole[8:], y)
        for x, y in [("<I", "version is 9"), (">I", "big-endian")]
    ]
    cases += [(whole[:8] + struct.pack("<Q", 2**62) + whole[16:], "")]
    for content, cause in cases:
        path.write_bytes(content)
        with pytest.raises(ingot.UserError, match=f"w.gguf: .*{cause}"):
            nn.WeightStore(path)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("llama with biases", {}),
        ("llama linear", {}),
        ("qwen2", {"use_sliding_window": False}),
        ("qwen3", {}),
        ("gemma3", {"query_pre_attn_scalar": 32}),
        ("phi3", {}),
        ("gpt2", {}),
    ],
)
def test_each_architecture(name, changes, tmp_path):
    original = language_models.save(name, tmp_path, **changes)
    write_gguf(tmp_path, tmp_path / "model.gguf", "F32")
    expected = original(torch.tensor([prompt(70)])).logits[0]
    actual = LanguageModel(tmp_path / "model.gguf").logits(prompt(70))
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_a_quantised_model_has_its_tokenizer_and_its_template(tiny, tiny_folder, tmp_path):
    write_gguf(tiny_folder, tmp_path / "model.gguf", "Q8_0")
    model = LanguageModel(tmp_path)
    text = language_models.PROSE[:500] + " 2041 é日😀<|im_end|>'ll\r\n"
    assert model.encode(text) == tiny.encode(text)
    messages = [{"role": "user", "content": text}]
    assert model.encode_chat(messages) == tiny.encode_chat(messages)
    expected = tiny.logits(text)
    assert np.linalg.norm(model.logits(text) - expected) < 0.05 * np.linalg.norm(expected)


def test_a_sentencepiece_vocabulary():
    from ingot.generate._gguf_vocabulary import GgufVocabulary

    pieces = ["<unk>", "<s>", "</s>", "<0xC3>", "<0xA9>", "▁", "a", "b", "bb", "▁a", "ab", "▁abb"]
    keys = {"model": "llama", "tokens": pieces, "scores": [-i for i in range(12)]}
    keys |= {"token_type": [2, 3, 3, 6, 6] + [1] * 7, "bos_token_id": 1, "eos_token_id": 2}
    vocabulary = GgufVocabulary({f"tokenizer.ggml.{k}": x for k, x in keys.items()})
    encoding = vocabulary.tokenizer.encode("abb ab bab é")
    assert encoding.tokens == ["▁abb", "▁a", "b", "▁", "b", "ab", "▁", "<0xC3>", "<0xA9>"]
    assert vocabulary.tokenizer.decode(encoding.ids) == "abb ab bab é"
    assert (vocabulary.first_tokens, vocabulary.end_tokens) == ([1], {2})
