"""The calls that are timed."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import models
from bench.architectures import ARCHITECTURES
from bench.models import Tensors, image_inputs, token_inputs

COMMON, WIDE = "common models", "wide table"


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    model: Path
    inputs: Tensors
    group: str | None = None  # The geometric mean and the chart cover each of the groups.
    quantized: bool = False


def workloads() -> list[Workload]:
    def timed(name: str, title: str, inputs: Tensors, group: str | None = None) -> Workload:
        quantized = name in models.QUANTIZED
        return Workload(name, title, models.cached_path(name), inputs, group, quantized)

    full_batch = token_inputs(8, 128) | {"attention_mask": np.ones((8, 128), np.int64)}
    audio = np.random.default_rng(0).standard_normal((1, 80, 3000), dtype=np.float32)
    return [
        timed("resnet18", "ResNet-18", image_inputs(), COMMON),
        timed("resnet50", "ResNet-50", image_inputs(), COMMON),
        timed("mobilenetv2", "MobileNetV2", image_inputs(), COMMON),
        timed("minilm", "MiniLM-L6, 128 tokens", token_inputs(1, 128), COMMON),
        timed("minilm", "MiniLM-L6, 16 tokens", token_inputs(1, 16), COMMON),
        timed("bert-dynamo", "BERT-base, 128 tokens", token_inputs(1, 128), COMMON),
        timed("vit-dynamo", "ViT-B/16", image_inputs(), COMMON),
        *(timed(name, x.title, {"x": x.example()}, WIDE) for name, x in ARCHITECTURES.items()),
        timed("resnet50-batch8", "ResNet-50, batch 8", image_inputs(8)),
        timed("minilm", "MiniLM-L6, batch 8", full_batch),
        timed("whisper_encoder-dynamo", "Whisper-tiny's encoder", {"features": audio}),
        timed("resnet50-int8", "ResNet-50, int8", image_inputs()),
        timed("minilm-int8", "MiniLM-L6, int8", token_inputs(1, 128)),
        *_public_cases(),
    ]


def _public_cases() -> list[Workload]:
    folder = os.environ.get("INGOT_TEST_DATA")
    return [
        Workload(path.parent.name, path.parent.name, path, {**np.load(path.parent / "inputs.npz")})
        for path in (sorted(Path(folder).glob("real/*/model.onnx")) if folder else [])
    ]
