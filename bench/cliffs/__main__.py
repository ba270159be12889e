"""Generates realistic ONNX graphs, times each beside ONNX Runtime, and lists the worst."""

import argparse
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
import onnxruntime

import ingot
from bench import measure
from bench.cliffs import images, sequences, tables
from bench.cliffs.net import Net
from bench.tables import table

FAMILIES = (*(images.network,) * 6, *(sequences.network,) * 2, tables.table, tables.detections)
# A graph is a cliff if it takes over a millisecond, and this many times ONNX Runtime's time.
MOST_SLOWDOWN = 1.5


@dataclass(frozen=True)
class Result:
    seed: int
    description: str
    ingot_ms: float
    peer_ms: float
    error: float

    @property
    def slowdown(self) -> float:
        return self.ingot_ms / self.peer_ms

    def cells(self) -> list[str]:
        figures = (self.ingot_ms, self.peer_ms, self.slowdown)
        title = f"{self.seed}: {self.description}"
        return [title, *(f"{x:.2f}" for x in figures), f"{self.error:.0e}"]


def prepare(runtime: ModuleType, model: bytes, net: Net, threads: int) -> measure.Call:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = runtime.InferenceSession(model, options)
    return lambda: session.run(None, net.feed)


def least_milliseconds(call: measure.Call) -> float:
    seconds: list[float] = []
    while len(seconds) < 3 or (len(seconds) < 10 and sum(seconds) < 0.03):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return 1e3 * min(seconds)


def race(seed: int, threads: int, folder: Path | None) -> Result:
    net = Net(seed)
    model = net.pick(*FAMILIES)(net)
    if folder:
        (folder / f"{seed}.onnx").write_bytes(model)
        np.savez(folder / f"{seed}.npz", allow_pickle=False, **net.feed)
    calls = {x.__name__: prepare(x, model, net, threads) for x in (ingot, onnxruntime)}
    ours, theirs = map(least_milliseconds, calls.values())
    # A quick look is enough for most. The suspects get the careful method.
    if ours > 1 and ours > 0.9 * MOST_SLOWDOWN * theirs and ours < 2 * MOST_SLOWDOWN * theirs:
        ours, theirs = measure.median_milliseconds(calls, 1).values()
    try:
        with np.errstate(invalid="ignore"):
            error = measure.relative_error(*(call() for call in calls.values()))
    except ValueError:  # A rounding has changed a count of results.
        error = float("nan")
    description = f"{list(next(iter(net.feed.values())).shape)} {', '.join(net.blocks)}"
    return Result(seed, description, ours, theirs, error)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.cliffs", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="by default, --count from --first")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep each graph and its inputs")
    arguments = parser.parse_args()
    os.environ["INGOT_CACHE_SIZE"] = "0"

    seeds = arguments.seeds or range(arguments.first, arguments.first + arguments.count)
    results = [race(seed, arguments.threads, arguments.save) for seed in seeds]
    long = sorted((x for x in results if x.ingot_ms > 1), key=lambda x: -x.slowdown)
    cliffs = [x for x in long if x.slowdown > MOST_SLOWDOWN]
    different = [x for x in results if x.error > measure.TOLERANCE]
    header = ["seed: input, blocks", "Ingot, ms", "ONNX Runtime, ms", "slowdown", "error"]
    print(table(header, [x.cells() for x in long[: max(len(cliffs), 10)] + different]))
    mean = np.exp(np.mean([-np.log(x.slowdown) for x in results]))
    print(f"Ingot is {mean:.2f} times as fast by geometric mean. Of {len(results)} graphs,")
    print(
        f"{len(cliffs)} are cliffs, and {len(different)} differ by more than {measure.TOLERANCE}."
    )
    return 1 if cliffs else 0


if __name__ == "__main__":
    sys.exit(main())
