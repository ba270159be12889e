"""Measures Ingot beside its peers, prints the tables and draws the chart."""

import argparse
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

import ingot
from bench import chart, measure, models, tables
from bench.peers import PEERS, Peer
from bench.results import Compilation, Results, Row, threads_title

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "build" / "bench"
PAGE = ROOT / "docs" / "performance.md"
START, END = "<!-- bench:start -->", "<!-- bench:end -->"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=models.TITLES, default=list(models.TITLES))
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


def compile_model(name: str, artifact: Path, rounds: int) -> Compilation:
    model = models.fetch(name)
    start = time.perf_counter()
    ingot.compile(model).export_library(artifact)
    seconds = time.perf_counter() - start
    sessions = {
        "open from the cache": lambda: ingot.InferenceSession(model),
        "open in ONNX Runtime": lambda: onnxruntime.InferenceSession(
            model, providers=["CPUExecutionProvider"]
        ),
    }
    open_ms = measure.median_opening_milliseconds(sessions, rounds)
    sizes = model.stat().st_size, artifact.stat().st_size
    return Compilation(models.TITLES[name], seconds, *sizes, open_ms)


def race(
    workload: models.Workload, artifact: Path, peers: list[Peer], threads: int, rounds: int
) -> Row:
    module = ingot.load_module(artifact, threads=threads)
    calls: dict[str, measure.Call] = {"Ingot": lambda: list(module.run(workload.inputs).values())}
    for peer in peers:
        calls[peer.title] = peer.prepare(models.fetch(workload.model), workload.inputs, threads)
    milliseconds = measure.median_milliseconds(calls, rounds)
    # Checked after the timed calls, so that whatever a call leaves behind is covered too.
    outputs = calls["Ingot"]()
    error = np.max([measure.relative_error(outputs, calls[peer.title]()) for peer in peers])
    return Row(workload.title, milliseconds.pop("Ingot"), milliseconds, float(error))


def run(names: list[str], peers: list[Peer], thread_counts: list[int], rounds: int) -> Results:
    results = Results(describe_cpu(), {peer.title: peer.version for peer in peers})
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["INGOT_CACHE_DIR"] = scratch
        os.environ.pop("INGOT_CACHE_SIZE", None)
        for name in names:
            print(f"Compiling {models.TITLES[name]}", file=sys.stderr)
            artifact = Path(scratch) / f"{name}.so"
            results.compilations.append(compile_model(name, artifact, rounds))
            for workload in models.workloads(name):
                for threads in thread_counts:
                    print(f"Timing {workload.title} on {threads_title(threads)}", file=sys.stderr)
                    row = race(workload, artifact, peers, threads, rounds)
                    results.rows_by_threads.setdefault(threads, []).append(row)
    return results


def publish(results: Results) -> None:
    before, _, rest = PAGE.read_text().partition(START)
    after = rest.partition(END)[2]
    PAGE.write_text(f"{before}{START}\n{tables.markdown(results)}\n{END}{after}")
    chart.draw(results, PAGE.with_suffix(".svg"))


def main() -> None:
    arguments = parse_arguments()
    peers = [peer for name, peer in PEERS.items() if name in arguments.peers]
    names = [name for name in models.TITLES if name in arguments.models]
    results = run(names, peers, sorted(set(arguments.threads)), arguments.rounds)

    print(f"\n{tables.markdown(results)}", flush=True)
    rows = (row for rows in results.rows_by_threads.values() for row in rows)
    if wrong := sorted({row.title for row in rows if not row.error <= measure.TOLERANCE}):
        sys.exit(f"Outputs differ by more than {measure.TOLERANCE:.0e}: {'; '.join(wrong)}")

    OUTPUT.mkdir(parents=True, exist_ok=True)
    chart.draw(results, OUTPUT / "performance.svg")
    print(f"The chart is {OUTPUT / 'performance.svg'}", file=sys.stderr)
    if arguments.publish:
        publish(results)


if __name__ == "__main__":
    main()
