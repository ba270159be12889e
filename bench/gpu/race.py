"""Times the models beside torch.compile. Each has a process, so that all compile at once. They are
then timed one after another."""

import json
import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.gpu.program import Program

# Ingot's suffix of the target, and how far the outputs may be from PyTorch's.
PRECISIONS = {"float16": ("", 2e-2), "tf32": ("+tf32", 1e-2), "float32": ("", 1e-4)}
SECONDS_IN_TURN = 0.25


class Row(NamedTuple):
    name: str
    batch: int
    precision: str


class Times(NamedTuple):
    """In milliseconds, with the tensors on the device, until the device is done."""

    ingot: float
    # As `mode="reduce-overhead"` gives it.
    default: float
    # With the weights frozen, and as the replay of one graph with no Python around it.
    best: float


def median_ms(call: Callable[[], object], wait: Callable[[], None]) -> float:
    times: list[float] = []
    while len(times) < 10 or sum(times[5:]) < SECONDS_IN_TURN:
        start = time.perf_counter()
        call()
        wait()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[5:])


def compile_peers(model: Any, x: Any) -> tuple[Callable[[], object], Callable[[], object]]:
    import torch

    default = torch.compile(model, mode="reduce-overhead")
    frozen = torch.compile(model.forward, options={"freezing": True})
    for _ in range(3):
        default(x)
    with torch._inductor.config.patch(freezing=True):
        for _ in range(3):
            frozen(x)
        if not x.is_cuda:
            return lambda: default(x), lambda: frozen(x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            # The graph uses the frozen weights, which live as long as the function.
            graph.kept = frozen, frozen(x)
    return lambda: default(x), graph.replay


def measure(ingot: Program, row: Row, folder: Path, all_ready: Any, device_lock: Any) -> Times:
    try:
        import torch

        from bench.gpu import models

        torch.set_grad_enabled(False)
        suffix, tolerance = PRECISIONS[row.precision]
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = bool(suffix)
        device = "cuda" if ingot.device == "cuda" else "cpu"
        model, x = (y.to(device) for y in models.make(row.name, row.batch))
        if row.precision == "float16":
            model, x = model.half(), x.half() if x.is_floating_point() else x

        peers = compile_peers(model, x)
        folder.mkdir()
        source, artifact, inputs = (folder / y for y in ("model.onnx", "model.so", "inputs.npz"))
        torch.onnx.export(model, (x,), source, input_names=["x"], output_names=["y"], verbose=False)
        np.savez(inputs, x=x.cpu().numpy())
        listed = json.loads(ingot("devices", "--json"))
        target = next(y["target"] for y in listed if y["device"] == ingot.device)
        ingot("compile", source, "-o", artifact, "--target", target + suffix)
        expected = model(x).float().cpu().numpy()
        error = np.linalg.norm(ingot.run(artifact, inputs)["y"] - expected) / np.linalg.norm(
            expected
        )
        if not error <= tolerance:
            raise AssertionError(f"{row} differs from PyTorch by {error:.1e}")
    finally:
        all_ready.wait()

    wait = getattr(torch, device).synchronize
    with device_lock:
        before = [median_ms(call, wait) for call in peers]
        ours = json.loads(ingot("bench", artifact, "--inputs", inputs, "--json"))["median_ms"]
        after = [median_ms(call, wait) for call in peers]
    return Times(ours, *map(min, before, after))


def print_table(precision: str, times: dict[Row, Times]) -> None:
    def line(*cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|", flush=True)

    print()
    line(precision, "batch", "Ingot, ms", "torch.compile, ms", "speed-up", "frozen, ms", "speed-up")
    line("---", *["---:"] * 6)
    for row, (ours, *peers) in times.items():
        line(row.name, row.batch, f"{ours:.3f}", *(f"{x:.3f} | {x / ours:.2f}×" for x in peers))
    means = [statistics.geometric_mean(x[i] / x.ingot for x in times.values()) for i in (1, 2)]
    line("geometric mean", "", "", *(f" | {x:.2f}×" for x in means))


def race(ingot: Program, rows: Sequence[Row], scratch: Path) -> None:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(rows), context) as pool:
        shared = manager.Barrier(len(rows)), manager.Lock()
        futures = {
            row: pool.submit(measure, ingot, row, scratch / str(i), *shared)
            for i, row in enumerate(rows)
        }
        for precision in dict.fromkeys(row.precision for row in rows):
            print_table(
                precision, {k: x.result() for k, x in futures.items() if k.precision == precision}
            )
