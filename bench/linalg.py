"""ONNX models that IREE lowers to linalg, in Ingot and in IREE: python -m bench.linalg [FOLDER]

Each contestant uses all the CPUs of the process, so `taskset` chooses their count. What is lowered
and what IREE compiles stays in FOLDER, for the next run.
"""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import ingot
from bench import measure, models, tables
from bench.iree_tools import IREE_FLAGS, IREE_VARIANTS, load_iree, seconds_to_run

WORKLOADS = {
    "resnet18": ("ResNet-18", models.image_inputs()),
    "minilm": ("MiniLM, 128 tokens", models.token_inputs(1, 128)),
}
# IREE's importer lacks the older versions of some operators.
LEAST_OPSET = 17
# ONNX's convolutions have their channels first, which IREE is slow at unless it rewrites them.
REWRITES = [
    "iree-preprocessing-convert-conv-to-channels-last",
    "util.func(iree-preprocessing-convert-conv2d-to-img2col)",
]
VARIANTS = IREE_VARIANTS + [
    [*IREE_VARIANTS[-1], f"--iree-preprocessing-pass-pipeline=builtin.module({x})"]
    for x in REWRITES
]


def lower(name: str, inputs: models.Tensors, source: Path, lowered: Path) -> None:
    """Writes the model with fixed sizes, as ONNX and as linalg."""
    model = onnx.load(models.fetch(name))
    for port in model.graph.input:
        for dim, size in zip(port.type.tensor_type.shape.dim, inputs[port.name].shape, strict=True):
            dim.dim_value = size
    model.graph.ClearField("value_info")
    onnx.save(model, source)
    opset = max(LEAST_OPSET, *(x.version for x in model.opset_import))
    imported = lowered.with_suffix(".torch.mlir")
    seconds_to_run("iree-import-onnx", source, f"--opset-version={opset}", "-o", imported)
    seconds_to_run("iree-compile", imported, "--compile-to=input", "-o", lowered)


def race(name: str, inputs: models.Tensors, folder: Path) -> list[float]:
    """The milliseconds of a call to Ingot from linalg, to Ingot from ONNX, and to IREE."""
    source, lowered = folder / f"{name}.onnx", folder / f"{name}.mlir"
    if not lowered.exists():
        lower(name, inputs, source, lowered)
    entry = onnx.load(source).graph.name
    arguments = [*inputs.values()]
    calls: dict[str, Callable[[], Any]] = {
        "linalg": partial(ingot.compile(lowered)["main"], *arguments),
        "ONNX": partial(ingot.compile(source)["main"], *arguments),
    }
    for i, flags in enumerate(VARIANTS):
        artifact = folder / f"{name}.{i}.vmfb"
        with contextlib.suppress(subprocess.CalledProcessError):
            if not artifact.exists():
                seconds_to_run("iree-compile", lowered, *IREE_FLAGS, *flags, "-o", artifact)
            calls[f"IREE {i}"] = load_iree(artifact, arguments, entry)

    expected = [calls["ONNX"]()]
    for contestant, call in calls.items():
        error = measure.relative_error([np.asarray(call())], expected)
        if not error < measure.TOLERANCE:
            sys.exit(f"{name}: {contestant} differs from ONNX by {error:.1e}")

    times = measure.median_milliseconds(calls, 4)
    return [times.pop("linalg"), times.pop("ONNX"), min(times.values())]


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name, (title, inputs) in WORKLOADS.items():
            ours, from_onnx, iree = race(name, inputs, folder)
            times = [f"{x:.3g}" for x in (ours, from_onnx, iree)]
            rows.append([title, *times, f"{ours / from_onnx:.2f}", f"{iree / ours:.2f}×"])
    heads = ["from linalg, ms", "from ONNX, ms", "IREE, ms", "linalg's time to ONNX's", "over IREE"]
    print(tables.table(["model", *heads], rows))


if __name__ == "__main__":
    main()
