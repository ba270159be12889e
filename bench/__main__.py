"""Measures Ingot beside its peers, prints the tables and draws the chart."""

import argparse
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime

import ingot
from bench import chart, footprint, measure, tables
from bench.peers import PEERS, Peer
from bench.results import Compilation, Results, Row, groups, threads_title
from bench.workloads import COMMON, Workload, workloads

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "build" / "bench"
PAGE = ROOT / "docs" / "performance.md"
START, END = "<!-- bench:start -->", "<!-- bench:end -->"
FOOTPRINT_MODEL = "resnet50"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    names = list(dict.fromkeys(workload.name for workload in workloads()))
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--threads", nargs="+", type=positive, default=[1, 2], metavar="N")
    parser.add_argument(
        "--rounds", type=positive, default=8, metavar="N", help="turns for each contestant"
    )
    parser.add_argument(
        "--publish", action="store_true", help="also update docs/performance.md and its chart"
    )
    arguments = parser.parse_args()
    if arguments.publish and not (
        PAGE.exists() and re.search(f"(?s){START}.*{END}", PAGE.read_text())
    ):
        parser.error(f"--publish needs {START} and {END} in {PAGE}")
    return arguments


def describe_cpu() -> str:
    first_cpu = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", first_cpu, re.MULTILINE))
    vectors = (
        "AVX-512" if "avx512f" in facts["flags"] else "AVX2" if "avx2" in facts["flags"] else "SSE"
    )
    # Virtual machines often shorten the name, which leaves the numbers to tell the generation.
    return (
        f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']}, {vectors})"
    )


def compile_model(workload: Workload, artifact: Path, results: Results, rounds: int) -> None:
    print(f"Compiling {workload.name}", file=sys.stderr)
    model = workload.model
    start = time.perf_counter()
    ingot.compile(model).export_library(artifact)
    seconds = time.perf_counter() - start
    if workload.group != COMMON:
        return
    sessions = {
        "open from the cache": lambda: ingot.InferenceSession(model),
        "open in ONNX Runtime": lambda: onnxruntime.InferenceSession(model),
    }
    open_ms = measure.median_opening_milliseconds(sessions, rounds)
    sizes = model.stat().st_size, artifact.stat().st_size
    title = workload.title.partition(",")[0]
    results.compilations.append(Compilation(title, seconds, *sizes, open_ms))
    if workload.name == FOOTPRINT_MODEL:
        results.costs.append(footprint.loading(workload, artifact, rounds))
        results.costs.append(footprint.peak_memory(workload, artifact))


def with_fixed_sizes(workload: Workload, artifact: Path) -> Path | None:
    """The artifact of a common model with dynamic sizes, compiled for just these inputs."""
    shapes = {name: array.shape for name, array in workload.inputs.items()}
    declared = {x.name: tuple(x.shape) for x in ingot.load_module(artifact)["main"].inputs}
    if workload.group != COMMON or declared == shapes:
        return None
    fixed = artifact.with_name("fixed.so")
    ingot.compile(workload.model, input_shapes=shapes).export_library(fixed)
    return fixed


def race(
    workload: Workload, artifact: Path, peers: list[Peer], thread_counts: list[int], rounds: int
) -> Iterator[Row]:
    def ours(path: Path, threads: int) -> measure.Call:
        module = ingot.load_module(path, threads=threads)
        return lambda: list(module.run(workload.inputs).values())

    fixed = with_fixed_sizes(workload, artifact)
    at_peak = None if workload.quantized else footprint.milliseconds_at_peak(workload, artifact)
    for threads in thread_counts:
        print(f"Timing {workload.title} on {threads_title(threads)}", file=sys.stderr)
        rivals = {}
        for peer in peers:
            try:
                rivals[peer.title] = peer.prepare(workload.model, workload.inputs, threads)
            except RuntimeError as error:
                print(f"{peer.title} can't run it: {error}", file=sys.stderr)
        calls = {"Ingot": ours(artifact, threads), **rivals}
        if fixed:
            calls["fixed"] = ours(fixed, threads)
        times = measure.median_milliseconds(calls, rounds)
        # Checked after the timed calls, so that whatever a call leaves behind is covered too.
        errors = [measure.relative_error(calls["Ingot"](), call()) for call in rivals.values()]
        yield Row(
            workload.title,
            workload.group,
            times["Ingot"],
            {title: times[title] for title in rivals},
            float(np.min(errors) if workload.quantized else np.max(errors)),
            measure.QUANTIZED_TOLERANCE if workload.quantized else measure.TOLERANCE,
            at_peak and at_peak / threads / times["Ingot"],
            times.get("fixed"),
        )


def run(names: list[str], peers: list[Peer], thread_counts: list[int], rounds: int) -> Results:
    results = Results(describe_cpu(), {peer.title: peer.version for peer in peers})
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["INGOT_CACHE_DIR"] = scratch
        os.environ.pop("INGOT_CACHE_SIZE", None)
        for workload in workloads():
            if workload.name not in names:
                continue
            artifact = Path(scratch) / f"{workload.name}.so"
            if not artifact.exists():
                compile_model(workload, artifact, results, rounds)
            rows = race(workload, artifact, peers, thread_counts, rounds)
            for threads, row in zip(thread_counts, rows, strict=True):
                results.rows_by_threads.setdefault(threads, []).append(row)
    results.costs.append(footprint.call_overhead(rounds))
    return results


def publish(results: Results) -> None:
    before, _, rest = PAGE.read_text().partition(START)
    after = rest.partition(END)[2]
    PAGE.write_text(f"{before}{START}\n{tables.markdown(results)}\n{END}{after}")
    chart.draw(results, PAGE.with_suffix(".svg"))


def main() -> None:
    arguments = parse_arguments()
    peers = [peer for name, peer in PEERS.items() if name in arguments.peers]
    results = run(arguments.models, peers, sorted(set(arguments.threads)), arguments.rounds)

    print(f"\n{tables.markdown(results)}", flush=True)
    rows = [row for rows in results.rows_by_threads.values() for row in rows]
    if wrong := sorted({row.title for row in rows if not row.error <= row.tolerance}):
        sys.exit(f"Outputs differ from the peers': {'; '.join(wrong)}")
    if not groups(rows):
        return

    OUTPUT.mkdir(parents=True, exist_ok=True)
    chart.draw(results, OUTPUT / "performance.svg")
    print(f"The chart is {OUTPUT / 'performance.svg'}", file=sys.stderr)
    if arguments.publish:
        publish(results)


if __name__ == "__main__":
    main()
