"""The models that are timed or tested, made once and kept in a cache outside the checkout.

`python -m bench.models` fills the cache with those that are timed, and with `--all` with the rest
too. With `--check` it only says whether that is needed.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.architectures import ARCHITECTURES

Tensors = dict[str, NDArray[np.generic]]

# The batch size of each, as it is exported.
IMAGE_MODELS = {"resnet18": 1, "resnet50": 1, "resnet50-batch8": 8, "mobilenetv2": 1}
# These are quantised by ONNX Runtime's tools, from the model of the same name.
QUANTIZED = ("resnet50-int8", "minilm-int8")
# ONNX files as their publishers wrote them: the repository on Hugging Face, and the file in it.
PUBLISHED = {"minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")}
# Each of these goes through each of PyTorch's exporters, and is then named like "bert-dynamo".
TRANSFORMERS = ("bert", "vit", "distilbert", "detr", "gpt2", "whisper_encoder", "whisper_decoder")
EXPORTERS = ("dynamo", "torchscript")
TIMED = {*IMAGE_MODELS, *QUANTIZED, *ARCHITECTURES, "minilm"} | {
    f"{name}-dynamo" for name in ("bert", "distilbert", "vit", "whisper_encoder")
}
ALL = {*TIMED, *PUBLISHED, *(f"{name}-{way}" for name in TRANSFORMERS for way in EXPORTERS)}

IMAGE_SHAPE = (3, 224, 224)
BERT_VOCABULARY = 30522


def cached_path(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "ingot-dev" / "models" / f"{name}.onnx"


def fetch(name: str) -> Path:
    """Returns the model's ONNX file, which is downloaded or exported on first use."""
    path = cached_path(name)
    if not path.exists():
        print(f"Preparing {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch) / path.name
            _write_model(name, draft)
            draft.replace(path)
    return path


def language_model() -> Path:
    """The folder of SmolLM2-135M-Instruct, in the hub's own cache."""
    from huggingface_hub import hf_hub_download

    names = ["config.json", "tokenizer.json", "model.safetensors"]
    paths = [hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name) for name in names]
    return Path(paths[0]).parent


def _write_model(name: str, path: Path) -> None:
    # Imported here, so that a full cache needs neither PyTorch nor the hub's client.
    model, _, exporter = name.partition("-")
    if name in PUBLISHED:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(*PUBLISHED[name]), path)
    elif model in TRANSFORMERS:
        from bench.export_transformers import export_transformer

        export_transformer(model, path, dynamo=exporter == "dynamo")
    elif name in ARCHITECTURES:
        from bench.export_architectures import export_architecture

        export_architecture(name, path)
    elif name in QUANTIZED:
        from bench import quantize

        if model in IMAGE_MODELS:
            quantize.statically(fetch(model), path, [image_inputs(seed=i) for i in range(4)])
        else:
            quantize.dynamically(fetch(model), path)
    else:
        from bench.export import export_image_model

        export_image_model(model, (IMAGE_MODELS[name], *IMAGE_SHAPE), path)


def image_inputs(batch: int = 1, seed: int = 0) -> Tensors:
    """Seeded noise with the mean and variance of a normalised photograph."""
    shape = (batch, *IMAGE_SHAPE)
    return {"image": np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)}


def token_inputs(batch: int, length: int) -> Tensors:
    """Seeded tokens for a BERT. Each row is padded more than the last; the first not at all."""
    shape = (batch, length)
    row_lengths = np.linspace(length, 1, batch).astype(np.int64)
    return {
        "input_ids": np.random.default_rng(shape).integers(BERT_VOCABULARY, size=shape),
        "attention_mask": (np.arange(length) < row_lengths[:, np.newaxis]).astype(np.int64),
        "token_type_ids": np.zeros(shape, np.int64),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="exit with 1 if a model is missing")
    parser.add_argument("--all", action="store_true", help="also those that only tests use")
    arguments = parser.parse_args()
    names = sorted(ALL if arguments.all else TIMED)
    if arguments.check:
        return 0 if all(cached_path(name).exists() for name in names) else 1
    for name in names:
        fetch(name)
    return 0


if __name__ == "__main__":
    sys.exit(main())
