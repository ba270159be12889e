"""The models that are timed or tested, made once and kept in a cache outside the checkout.

`python -m bench.models` fills the cache with those that are timed, and with `--all` with the rest
too. With `--check` it only says whether that is needed.
"""

import argparse
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[np.generic]]

TITLES = {
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "mobilenetv2": "MobileNetV2",
    "minilm": "MiniLM-L6",
}
# ONNX files as their publishers wrote them: the repository on Hugging Face, and the file in it.
PUBLISHED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
# Each of these goes through each of PyTorch's exporters, and is then named like "bert-dynamo".
TRANSFORMERS = ("bert", "vit", "detr", "gpt2", "whisper_encoder", "whisper_decoder")
EXPORTERS = ("dynamo", "torchscript")
ALL = {*TITLES, *PUBLISHED, *(f"{name}-{way}" for name in TRANSFORMERS for way in EXPORTERS)}

IMAGE_SHAPE = (1, 3, 224, 224)
BERT_VOCABULARY = 30522


@dataclass(frozen=True)
class Workload:
    title: str
    model: str
    inputs: Tensors


def workloads(name: str) -> list[Workload]:
    """The calls to a model that are timed."""
    if name == "minilm":
        return [
            Workload(f"{TITLES[name]}, {n} tokens", name, token_inputs(1, n)) for n in (128, 16)
        ]
    return [Workload(TITLES[name], name, image_inputs())]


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


def _write_model(name: str, path: Path) -> None:
    # Imported here, so that a full cache needs neither PyTorch nor the hub's client.
    model, _, exporter = name.partition("-")
    if name in PUBLISHED:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(*PUBLISHED[name]), path)
    elif model in TRANSFORMERS:
        from bench.export_transformers import export_transformer

        export_transformer(model, path, dynamo=exporter == "dynamo")
    else:
        from bench.export import export_image_model

        export_image_model(name, IMAGE_SHAPE, path)


def image_inputs() -> Tensors:
    """Seeded noise with the mean and variance of a normalised photograph."""
    return {"image": np.random.default_rng(0).standard_normal(IMAGE_SHAPE, dtype=np.float32)}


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
    names = sorted(ALL if arguments.all else TITLES)
    if arguments.check:
        return 0 if all(cached_path(name).exists() for name in names) else 1
    for name in names:
        fetch(name)
    return 0


if __name__ == "__main__":
    sys.exit(main())
