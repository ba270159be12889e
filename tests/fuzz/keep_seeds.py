"""A pytest plugin that keeps the small files and values that tests make, as fuzzers' seeds."""

import hashlib
import subprocess
from pathlib import Path

import pytest

from ingot import _core

CORPUS = Path(__file__).parents[2] / "build" / "fuzz" / "corpus"
LARGEST = 16 << 10
READERS = {".onnx": "onnx", ".tflite": "tflite", ".mlir": "mlir", ".safetensors": "safetensors"}
READERS |= {".npy": "numpy", ".npz": "numpy", ".gguf": "gguf", ".tar": "archive", ".irpa": "irpa"}


def keep(reader, content):
    if len(content) <= LARGEST:
        (CORPUS / reader).mkdir(parents=True, exist_ok=True)
        (CORPUS / reader / hashlib.sha1(content).hexdigest()).write_bytes(content)


def keep_model(model):
    if isinstance(model, bytes):
        keep(
            "tflite"
            if model[4:8] == b"TFL3"
            else "mlir"
            if b"func" in model and model.isascii()
            else "onnx",
            model,
        )


def keep_values(command):
    for word in map(str, command):
        if "=" in word or ":[" in word:
            keep("values", word.removeprefix("--input=").encode(errors="surrogateescape"))


@pytest.fixture(autouse=True)
def keeping_seeds(monkeypatch, tmp_path):
    def watch(owner, name, see):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda x, *a, **k: (see(x), function(x, *a, **k))[1])

    watch(_core, "compile", keep_model)
    watch(_core, "open_session", keep_model)
    watch(subprocess, "run", keep_values)
    yield
    for path in tmp_path.rglob("*.*"):
        if path.suffix in READERS and path.is_file() and path.stat().st_size <= LARGEST:
            keep(READERS[path.suffix], path.read_bytes())
    for path in tmp_path.glob("*.json"):
        if path.is_file() and b'"format_version"' in path.read_bytes():
            keep("boards", path.read_bytes())
