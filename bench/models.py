"""The benchmark models, made once and kept in a cache outside the checkout.

`python -m bench.models` fills the cache. With `--check` it only says whether that is needed.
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
IMAGE_SHAPE = (1, 3, 224, 224)
MINILM_VOCABULARY = 30522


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
    if name == "minilm":
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    else:
        from bench.export import export_image_model

        export_image_model(name, IMAGE_SHAPE, path)


def image_inputs() -> Tensors:
    """Seeded noise with the mean and variance of a normalised photograph."""
    return {"image": np.random.default_rng(0).standard_normal(IMAGE_SHAPE, dtype=np.float32)}


def token_inputs(batch: int, length: int) -> Tensors:
    """Seeded tokens for MiniLM. Each row is padded more than the last; the first not at all."""
    shape = (batch, length)
    row_lengths = np.linspace(length, 1, batch).astype(np.int64)
    return {
        "input_ids": np.random.default_rng(shape).integers(MINILM_VOCABULARY, size=shape),
        "attention_mask": (np.arange(length) < row_lengths[:, np.newaxis]).astype(np.int64),
        "token_type_ids": np.zeros(shape, np.int64),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="exit with 1 if a model is missing")
    if parser.parse_args().check:
        return 0 if all(cached_path(name).exists() for name in TITLES) else 1
    for name in TITLES:
        fetch(name)
    return 0


if __name__ == "__main__":
    sys.exit(main())
