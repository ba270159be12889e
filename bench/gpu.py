"""Tests Ingot on a GPU, and times it beside torch.compile. It needs no network and no package of
Ingot's: only the native program, NumPy, and for the models PyTorch with its ONNX exporter.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
MODELS = ("ResNet-50", "BERT-base", "ViT-B/16")
# Ingot's suffix of the target, and how far the outputs may be from PyTorch's.
PRECISIONS = {"float32": ("", 1e-4), "tf32": ("+tf32", 1e-2), "float16": ("", 2e-2)}


class Program:
    def __init__(self, pack: Path, device: str) -> None:
        self.pack, self.device = pack, device
        libraries = f"{pack / 'lib'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
        self.environment = os.environ | {"LD_LIBRARY_PATH": libraries, "INGOT_CACHE_SIZE": "0"}

    def __call__(self, *arguments: object, program: str = "ingot") -> str:
        command = [str(x) for x in (self.pack / "bin" / program, *arguments)]
        done = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise AssertionError(done.stdout + done.stderr)
        return done.stdout

    def run(self, model: Path, inputs: Path, *flags: object) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            outputs = Path(folder, "outputs.npz")
            self(
                "run",
                model,
                "--device",
                self.device,
                "--inputs",
                inputs,
                "--outputs",
                outputs,
                *flags,
            )
            return dict(np.load(outputs))


def check_case(ingot: Program, folder: Path) -> None:
    outputs = ingot.run(folder / "model.onnx", folder / "inputs.npz")
    for name, expected in np.load(folder / "expected.npz").items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(outputs[name], expected, rtol=1e-3, atol=1e-5)
        else:
            np.testing.assert_array_equal(outputs[name], expected)


def check_schedules(ingot: Program, _: Path) -> None:
    ingot(f"--gtest_filter=*/{ingot.device}", program="compile_test")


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


def test(ingot: Program, scratch: Path) -> bool:
    cases = sorted(x.parent for x in ingot.pack.glob("cases/*/model.onnx"))
    jobs = [(check_schedules, scratch), (check_custom_operator, scratch)]
    jobs += [(check_case, x) for x in cases]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        errors = [x.exception() for x in [pool.submit(f, ingot, folder) for f, folder in jobs]]
    for (check, folder), error in zip(jobs, errors, strict=True):
        if error:
            print(f"{check.__name__} {folder.name}: {error}")
    print(f"{errors.count(None)} passed, {len(errors) - errors.count(None)} failed", flush=True)
    return not any(errors)


def race(
    ingot: Program, name: str, batch: int, precision: str, scratch: Path
) -> tuple[float, float]:
    """Ingot's milliseconds and PyTorch's, with the tensors on the device."""
    import torch

    from bench import gpu_models

    suffix, tolerance = PRECISIONS[precision]
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"
    device = "cuda" if ingot.device == "cuda" else "cpu"
    model, x = (y.to(device) for y in gpu_models.make(name, batch))
    if precision == "float16":
        model, x = model.half(), x.half() if x.is_floating_point() else x
    source, artifact, inputs = (scratch / y for y in ("model.onnx", "model.so", "inputs.npz"))
    torch.onnx.export(model, (x,), source, input_names=["x"], output_names=["y"], verbose=False)
    np.savez(inputs, x=x.cpu().numpy())
    target = next(
        y["target"] for y in json.loads(ingot("devices", "--json")) if y["device"] == ingot.device
    )
    ingot("compile", source, "-o", artifact, "--target", target + suffix)

    torch.compiler.reset()
    compiled = torch.compile(model, mode="reduce-overhead")
    times: list[float] = []
    with torch.no_grad():
        expected = model(x).float().cpu().numpy()
        while len(times) < 10 or sum(times[5:]) < 1:
            start = time.perf_counter()
            compiled(x)
            getattr(torch, device).synchronize()
            times.append(time.perf_counter() - start)
    error = np.linalg.norm(ingot.run(artifact, inputs)["y"] - expected) / np.linalg.norm(expected)
    if not error <= tolerance:
        sys.exit(f"{name} at batch {batch} differs from PyTorch by {error:.1e}")
    report = json.loads(ingot("bench", artifact, "--inputs", inputs, "--json"))
    return report["median_ms"], 1e3 * statistics.median(times[5:])


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev gpu", description=__doc__)
    parser.add_argument("pack", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--device", choices=["cuda", "opencl"], default="cuda")
    parser.add_argument("--only", choices=["tests", "benchmarks"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--precision", choices=PRECISIONS, default="float32")
    arguments = parser.parse_args()
    ingot = Program(arguments.pack.resolve(), arguments.device)
    print(ingot("devices"))
    if arguments.device not in [x["device"] for x in json.loads(ingot("devices", "--json"))]:
        sys.exit(f"This machine has no {arguments.device} device.")

    with tempfile.TemporaryDirectory() as scratch:
        has_passed = arguments.only == "benchmarks" or test(ingot, Path(scratch))
        if arguments.only != "tests":
            print(f"| {arguments.precision} | batch | Ingot, ms | torch.compile, ms | speed-up |")
            print("| --- | ---: | ---: | ---: | ---: |")
            ratios = []
            for name in arguments.models:
                for batch in arguments.batches:
                    ours, theirs = race(ingot, name, batch, arguments.precision, Path(scratch))
                    ratios.append(theirs / ours)
                    print(
                        f"| {name} | {batch} | {ours:.3f} | {theirs:.3f} | {ratios[-1]:.2f}× |",
                        flush=True,
                    )
            print(f"| geometric mean | | | | {statistics.geometric_mean(ratios):.2f}× |")
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
