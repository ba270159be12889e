"""What a model costs besides its run: the time to load it, its memory, and a call's overhead."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

import ingot
from bench import measure
from bench.results import Cost
from bench.workloads import Workload

MLP = """<ir_version: 8, opset_import: ["" : 17]>
mlp (float[1,64] x) => (float[1,10] y) {
    sums = Gemm(x, w1, b1)
    hidden = Relu(sums)
    y = Gemm(hidden, w2, b2)
}"""
MLP_WEIGHTS = {"w1": (64, 128), "b1": (128,), "w2": (128, 10), "b2": (10,)}

# Each is a whole program, which gets a model and an .npz of inputs.
RUN_ONCE = {
    "Ingot": "import ingot; ingot.load_module(sys.argv[1]).run(inputs)",
    "ONNX Runtime": "import onnxruntime as o; o.InferenceSession(sys.argv[1]).run(None, inputs)",
}


def _save_inputs(workload: Workload, artifact: Path) -> Path:
    path = artifact.with_suffix(".npz")
    np.savez(path, allow_pickle=False, **workload.inputs)
    return path


def loading(workload: Workload, artifact: Path, rounds: int) -> Cost:
    openers = {
        "Ingot": lambda: ingot.load_module(artifact),
        "ONNX Runtime": lambda: onnxruntime.InferenceSession(workload.model),
    }
    times = measure.median_opening_milliseconds(openers, rounds)
    return Cost(f"loading {workload.title}, ms", *times.values())


def peak_memory(workload: Workload, artifact: Path) -> Cost:
    inputs = _save_inputs(workload, artifact)

    def megabytes(program: str, model: Path) -> float:
        # A forked child starts with this process's peak, so GNU time stands between the two.
        setup = "import sys, numpy; inputs = dict(numpy.load(sys.argv[2])); "
        command = ["time", "-f%M", sys.executable, "-c", setup + program, str(model), str(inputs)]
        report = subprocess.run(command, capture_output=True, check=True, text=True).stderr
        return int(report.split()[-1]) * 1024 / 1e6

    peaks = map(megabytes, RUN_ONCE.values(), (artifact, workload.model))
    return Cost(f"peak memory of Python running {workload.title}, MB", *peaks)


def call_overhead(rounds: int) -> Cost:
    random = np.random.default_rng(0)
    model: onnx.ModelProto = parser.parse_model(MLP)
    for name, shape in MLP_WEIGHTS.items():
        weights = random.standard_normal(shape, dtype=np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    inputs = {"x": random.standard_normal((1, 64), dtype=np.float32)}
    module = ingot.compile(model).jit()
    session = onnxruntime.InferenceSession(model.SerializeToString())
    calls = {"Ingot": lambda: module.run(inputs), "ONNX Runtime": lambda: session.run(None, inputs)}
    times = measure.median_milliseconds(calls, rounds)
    return Cost("a call from Python to a 64-128-10 MLP, µs", *(1e3 * ms for ms in times.values()))


def milliseconds_at_peak(workload: Workload, artifact: Path) -> float:
    """How long the artifact's arithmetic would take at the peak rate of one core."""
    program = Path(sys.executable).with_name("ingot")
    inputs = _save_inputs(workload, artifact)
    command: list[str | Path] = [program, "bench", artifact, "--inputs", inputs]
    flags = ["--threads=1", "--profile", "--json"]
    report = json.loads(
        subprocess.run([*command, *flags], stdout=subprocess.PIPE, check=True).stdout
    )
    return float(sum(step["mean_ms"] * step["share_of_peak"] for step in report["steps"]))
