"""Measures what skipping padding, and a stated error, gain on real inputs."""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import ingot
from bench import measure, models, samples
from bench.models import Tensors
from bench.peers import PEERS
from bench.tables import table

MAX_ERROR = 0.02
SAMPLES = 32
OTHER_INPUTS = 32
THREADS = (1, 2)
ROUNDS = 4
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Case:
    title: str
    model: str
    options: dict[str, Any]
    # The first is timed. None is among the samples.
    inputs: list[Tensors]


def calibration(calls: list[Tensors]) -> dict[str, Any]:
    stacked = {name: [call[name] for call in calls] for name in calls[0]}
    return {"calibrate": stacked, "max_error": MAX_ERROR, "on_calibrated": report}


def report(result: object) -> None:
    print(result, file=sys.stderr)


def padded_cases() -> Iterator[Case]:
    texts = samples.paragraphs()
    batch = samples.tokens(texts[:32], 256)
    print(f"{batch['attention_mask'].mean():.0%} of the positions are real", file=sys.stderr)
    unpad = {"unpad": "attention_mask"}
    calls = [samples.tokens(texts[i : i + 4], 256) for i in range(32, 32 + 4 * SAMPLES, 4)]
    yield Case("MiniLM, `--unpad`", "minilm", unpad, [batch])
    yield Case("and `--max-error 0.02`", "minilm", unpad | calibration(calls), [batch])
    untyped = {name: batch[name] for name in ("input_ids", "attention_mask")}
    yield Case("DistilBERT's classifier, no flag", "distilbert-dynamo", {}, [untyped])


def calibrated_cases() -> Iterator[Case]:
    def images(title: str, model: str, *normalisation: tuple[float, ...]) -> Case:
        own, others = (
            [{"image": image[np.newaxis]} for image in samples.crops(names, count, *normalisation)]
            for names, count in (
                (samples.CALIBRATION_PHOTOGRAPHS, SAMPLES),
                (samples.OTHER_PHOTOGRAPHS, OTHER_INPUTS),
            )
        )
        return Case(title, model, calibration(own), others)

    # Each text fills its 128 tokens, so padding has no part in these gains.
    texts = samples.paragraphs()
    calls = [
        samples.tokens([" ".join(texts[8 * i : 8 * i + 8])], 128)
        for i in range(SAMPLES + OTHER_INPUTS)
    ]
    yield images("ResNet-50", "resnet50", *IMAGENET)
    for title, model in (("MiniLM-L6", "minilm"), ("BERT-base", "bert-dynamo")):
        yield Case(f"{title}, 128 tokens", model, calibration(calls[:SAMPLES]), calls[SAMPLES:])
    yield images("ViT-B/16", "vit-dynamo", (0.5,) * 3, (0.5,) * 3)


def race(case: Case, target: str, artifact: Path) -> tuple[list[float], list[str]]:
    """The speed-up on each count of threads, and the table's row."""
    print(f"Compiling {case.title}", file=sys.stderr)
    path = models.fetch(case.model)
    start = time.perf_counter()
    ingot.compile(path, target, **case.options).export_library(artifact)
    seconds = time.perf_counter() - start

    def ours(threads: int, inputs: Tensors) -> measure.Call:
        module = ingot.load_module(artifact, threads=threads)
        return lambda: list(module.run(inputs).values())

    speedups, cells = [], []
    for threads in THREADS:
        calls = {name: peer.prepare(path, case.inputs[0], threads) for name, peer in PEERS.items()}
        times = measure.median_milliseconds({"": ours(threads, case.inputs[0]), **calls}, ROUNDS)
        own = times.pop("")
        speedups.append(min(times.values()) / own)
        cells += [", ".join(f"{ms:.1f}" for ms in (own, *times.values())), f"{speedups[-1]:.2f}×"]

    exact = ingot.compile(path, disabled_passes="skip-padding").jit()
    module = ingot.load_module(artifact)
    errors = []
    for inputs in case.inputs:
        expected = list(exact.run(inputs).values())
        if "unpad" in case.options:
            expected = [x * (inputs["attention_mask"][..., np.newaxis] != 0) for x in expected]
        errors.append(measure.relative_error(list(module.run(inputs).values()), expected))
    return speedups, [case.title, *cells, f"{max(errors):.2g}", f"{seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose titles hold this text")
    parser.add_argument("--target", default="host")
    arguments = parser.parse_args()
    header = ["model"]
    for threads in THREADS:
        header += [f"{threads} thread(s): Ingot, ONNX Runtime, OpenVINO, ms", "speed-up"]
    header += ["largest error", "compile, s"]
    for cases in (padded_cases(), calibrated_cases()):
        with tempfile.TemporaryDirectory() as folder:
            results = [
                race(case, arguments.target, Path(folder) / f"{i}.so")
                for i, case in enumerate(cases)
                if arguments.only in case.title
            ]
        if not results:
            continue
        means = map(statistics.geometric_mean, zip(*(x for x, _ in results), strict=True))
        last = ["geometric mean", *(cell for x in means for cell in ("", f"{x:.2f}×")), "", ""]
        print(f"\n{table(header, [*(row for _, row in results), last])}", flush=True)


if __name__ == "__main__":
    main()
