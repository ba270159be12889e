"""JAX's models beside IREE and jax.jit: python -m bench.stablehlo [MODEL...]

Each contestant uses all the CPUs of the process, so `taskset` chooses their count.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import ingot
from bench import measure, tables
from bench.iree_tools import IREE_FLAGS, IREE_VARIANTS, load_iree, seconds_to_run
from bench.jax_models import MODELS, Model


def race(model: Model, bake_weights: bool, folder: Path) -> tuple[list[float], list[float]]:
    """The milliseconds of a call to Ingot, IREE and JAX, and the first two's seconds to compile."""
    function, arguments, text = model.export(bake_weights)
    source, library = folder / "model.mlir", folder / "model.so"
    source.write_text(text)
    leaves = [np.asarray(x) for x in jax.tree.leaves(jax.device_put(arguments))]

    seconds = {"Ingot": seconds_to_run("ingot", "compile", source, "-o", library)}
    ours = ingot.load_module(library)["main"]
    jitted, resident = jax.jit(function), jax.device_put(arguments)
    calls: dict[str, Callable[[], Any]] = {
        "Ingot": lambda: ours(*leaves),
        "JAX": lambda: jax.block_until_ready(jitted(*resident)),
    }
    # IREE refuses the reshapes that JAX writes for a symbolic batch.
    source.write_text(model.export(bake_weights, fix_batch=True)[2])
    for i, flags in enumerate(IREE_VARIANTS):
        artifact = folder / f"{i}.vmfb"
        with contextlib.suppress(subprocess.CalledProcessError):
            seconds[f"IREE {i}"] = seconds_to_run(
                "iree-compile", source, *IREE_FLAGS, *flags, "-o", artifact
            )
            calls[f"IREE {i}"] = load_iree(artifact, leaves)

    results = {name: [*map(np.asarray, jax.tree.leaves(call()))] for name, call in calls.items()}
    for name, outputs in results.items():
        if not (error := measure.relative_error(outputs, results["JAX"])) < measure.TOLERANCE:
            sys.exit(f"{model.title}: {name} differs from JAX by {error:.1e}")

    times = measure.median_milliseconds(calls, 4)
    return (
        [times.pop("Ingot"), *reversed([times.pop("JAX"), min(times.values())])],
        [seconds.pop("Ingot"), min(seconds.values())],
    )


def report(names: list[str], bake_weights: bool) -> str:
    rows, ratios = [], []
    for name in names:
        model = MODELS[name]()
        with tempfile.TemporaryDirectory() as folder:
            # A step of training takes the weights that the last one gave.
            times, seconds = race(model, bake_weights and name != "training_step", Path(folder))
        ratios.append([times[1] / times[0], times[2] / times[0], seconds[1] / seconds[0]])
        cells = [f"{x:.3g}" for x in (*times, *seconds)]
        rows.append([model.title, *cells, *(f"{x:.2f}×" for x in ratios[-1])])
    means = [f"{statistics.geometric_mean(x):.2f}×" for x in zip(*ratios, strict=True)]
    times_and_compiles = ["Ingot, ms", "IREE, ms", "jax.jit, ms", "Ingot compiles, s", "IREE, s"]
    return tables.table(
        ["model", *times_and_compiles, "over IREE", "over jax.jit", "compiles faster"],
        [*rows, ["geometric mean", *[""] * len(times_and_compiles), *means]],
    )


def main() -> None:
    for title, bake_weights in [("constants", True), ("arguments", False)]:
        print(f"Weights as {title}:\n\n{report(sys.argv[1:] or [*MODELS], bake_weights)}\n")


if __name__ == "__main__":
    main()
