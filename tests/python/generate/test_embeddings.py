"""/v1/embeddings, with a small model whose every token sees the others."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import openai
import pytest

import language_models
from bench.language.serving import server
from ingot.generate._embedder import Embedder, batches_by_length

TABLE = np.random.default_rng(0).standard_normal((language_models.VOCABULARY, 8), np.float32)
TEXTS = [x for x in language_models.PROSE.split("\n\n") if x.strip()]


def save(folder, pooling, *modules):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (int64[b,s] input_ids, int64[b,s] attention_mask) => (float[b,s,8] states)
        <int64[1] one = {1}, int64[1] two = {2}> {
            x = Gather(table, input_ids) seen = Cast<to=1>(attention_mask) w = Unsqueeze(seen, two)
            kept = Mul(x, w) all = ReduceSum(kept, one) states = Add(x, all) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    for name in ("onnx", "1_Pooling"):
        (folder / name).mkdir()
    onnx.save(model, folder / "onnx/model.onnx")
    language_models.tokenizer().save_pretrained(folder)
    kinds = ["Transformer", "Pooling", *modules]
    files = {
        "config.json": {},
        "modules.json": [{"type": f"models.{x}", "path": f"{i}_{x}"} for i, x in enumerate(kinds)],
        "1_Pooling/config.json": pooling,
        "sentence_bert_config.json": {"max_seq_length": 100},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def states_of(text):
    x = TABLE[language_models.tokenizer().encode(text.strip())[:100]]
    return x + x.sum(0)


def test_the_server(tmp_path):
    expected = np.array([states_of(x).mean(0) for x in TEXTS])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    with server(save(tmp_path, {"pooling_mode_mean_tokens": True}, "Normalize")) as client:

        def embed(given, **options):
            return [
                x.embedding for x in client.embeddings.create(model="", input=given, **options).data
            ]

        np.testing.assert_allclose(embed(TEXTS), expected, atol=1e-5)
        np.testing.assert_allclose(embed(TEXTS, encoding_format="float"), expected, atol=1e-5)
        with ThreadPoolExecutor(8) as pool:
            np.testing.assert_allclose(np.vstack([*pool.map(embed, TEXTS)]), expected, atol=1e-5)
        for given, options, message in [
            ([], {}, "from 1 to 2048"),
            ([[5, 6]], {}, "must be text"),
            ("x y " * 9000, {}, "context of 8192"),
            ("a", {"dimensions": 4}, "8 dimensions"),
        ]:
            with pytest.raises(openai.BadRequestError, match=message):
                embed(given, **options)
        with pytest.raises(openai.BadRequestError, match="only embeddings"):
            client.completions.create(model="", prompt="a")
    assert client.log == ""


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True}, lambda x: x[0]),
        ({"pooling_mode": "lasttoken"}, lambda x: x[-1]),
        (
            {"pooling_mode_max_tokens": True, "pooling_mode_mean_tokens": True},
            lambda x: [*x.max(0), *x.mean(0)],
        ),
    ],
)
def test_poolings(tmp_path, pooling, pool):
    embedder = Embedder(save(tmp_path, pooling), "host", None, None, None)
    expected = [pool(states_of(x)) for x in TEXTS[:5]]
    np.testing.assert_allclose(embedder.embed(embedder.encode(TEXTS[:5])), expected, atol=1e-4)


def test_batches_have_little_padding():
    lengths = np.random.default_rng(0).integers(1, 256, 500)
    batches = list(batches_by_length(lengths))
    assert sorted(i for x in batches for i in x) == list(range(500))
    assert sum(len(x) * lengths[x].max() for x in batches) < 1.05 * lengths.sum()
    assert len(batches) < 200
