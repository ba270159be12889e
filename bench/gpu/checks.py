"""What must be right on a real device."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path

import numpy as np

from bench.gpu.program import Program

ROOT = Path(__file__).resolve().parents[2]
SHARDS = 12
SANITIZERS = ("memcheck", "racecheck", "synccheck", "initcheck")


def check_case(ingot: Program, folder: Path) -> None:
    outputs = ingot.run(folder / "model.onnx", folder / "inputs.npz")
    for name, expected in np.load(folder / "expected.npz").items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(outputs[name], expected, rtol=1e-3, atol=1e-5)
        else:
            np.testing.assert_array_equal(outputs[name], expected)


def check_schedules(ingot: Program, shard: int, sanitizer: str | None = None) -> None:
    """A sanitizer takes only the tests of what GPUs alone have, since it is slow."""
    ingot(
        f"--gtest_filter={'*/Gpu.*' if sanitizer else '*'}/{ingot.device}",
        "--gtest_brief=1",
        program="compile_test",
        under=["compute-sanitizer", f"--tool={sanitizer}", "--error-exitcode=9"]
        if sanitizer
        else [],
        GTEST_SHARD_INDEX=str(shard),
        GTEST_TOTAL_SHARDS=str(SHARDS),
    )


def check_custom_operator(ingot: Program, folder: Path) -> None:
    import onnx

    ingot("op", "build", ROOT / "examples/operators/scaled_matmul.cu", "-o", folder / "ops.so")
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21, "my" : 1]>
        g (float[70,9] a, float[9,50] b) => (float[70,50] y) {
            r = Relu(a) c = my.ScaledMatmul<scale=2.0>(r, b) y = Neg(c) }""")
    onnx.save(model, folder / "custom.onnx")
    a, b = (np.random.default_rng(0).standard_normal(x, np.float32) for x in [(70, 9), (9, 50)])
    np.savez(folder / "custom.npz", a=a, b=b)
    y = ingot.run(folder / "custom.onnx", folder / "custom.npz", "--ops", folder / "ops.so")["y"]
    np.testing.assert_allclose(y, -2 * np.maximum(a, 0) @ b, atol=1e-4)


def run_all(jobs: dict[str, Callable[[], None]]) -> bool:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        names = {pool.submit(job): name for name, job in jobs.items()}
        failures = 0
        for future in as_completed(names):
            failures += future.exception() is not None
            print(f"{names[future]}: {future.exception() or 'passed'}", flush=True)
    print(f"{len(jobs) - failures} passed, {failures} failed", flush=True)
    return failures == 0


def test(ingot: Program, scratch: Path) -> bool:
    jobs: dict[str, Callable[[], None]] = {
        f"schedules, part {i}": partial(check_schedules, ingot, i) for i in range(SHARDS)
    }
    jobs["custom operator"] = partial(check_custom_operator, ingot, scratch)
    for model in sorted(ingot.pack.glob("cases/*/model.onnx")):
        jobs[model.parent.name] = partial(check_case, ingot, model.parent)
    return run_all(jobs)


def sanitize(ingot: Program) -> bool:
    return run_all(
        {
            f"{tool}, part {i}": partial(check_schedules, ingot, i, tool)
            for tool in SANITIZERS
            for i in range(SHARDS)
        }
    )
