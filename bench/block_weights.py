"""A stack of 4-bit MatMulNBits against ONNX Runtime. Run as `python -m bench.block_weights`."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import ingot
from bench import measure
from bench.models import Tensors
from bench.peers import prepare_onnxruntime

# Each layer has the sizes of SmolLM2-135M's matrices, in a chain.
WIDTHS = (576, 576, 1536, 576, 192, 576)
LAYERS = 4
ROWS = (1, 64)
ROUNDS = 3


def stack(block_size: int, has_zero_points: bool, accuracy_level: int) -> onnx.ModelProto:
    random = np.random.default_rng(0)
    nodes = []
    weights: list[onnx.TensorProto] = []
    for i, (depth, columns) in enumerate(list(itertools.pairwise(WIDTHS)) * LAYERS):
        blocks = -(-depth // block_size)
        signs = random.choice([-1, 1], (columns, blocks))
        scales = signs * random.uniform(0.15, 0.25, signs.shape) / np.sqrt(depth)
        parts = [
            random.integers(0, 256, (columns, blocks, block_size // 2), np.uint8),
            scales.astype(np.float32),
        ]
        if has_zero_points:
            near_middle = np.array([0x78, 0x87, 0x96], np.uint8)
            parts.append(random.choice(near_middle, (columns, -(-blocks // 2))))
        names = [f"w{i}_{k}" for k in range(len(parts))]
        weights += map(numpy_helper.from_array, parts, names)
        nodes.append(
            helper.make_node(
                "MatMulNBits",
                [f"x{i}", *names],
                [f"x{i + 1}"],
                domain="com.microsoft",
                accuracy_level=accuracy_level,
                K=depth,
                N=columns,
                bits=4,
                block_size=block_size,
            )
        )
    first, last = (
        [helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, ["rows", WIDTHS[0]])]
        for i in (0, len(nodes))
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "stack", first, last, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def prepare_ingot(module: ingot.Module, inputs: Tensors) -> measure.Call:
    return lambda: list(module.run(inputs).values())


def compare(path: Path, threads: int, tolerance: float) -> list[str]:
    """For each count of rows: both times, and their ratio."""
    library = Path(tempfile.mkdtemp(dir=path.parent)) / "stack.so"
    ingot.compile(path).export_library(library)
    module = ingot.load_module(library, threads=threads)
    cells = []
    for rows in ROWS:
        inputs: Tensors = {
            "x0": np.random.default_rng(1).standard_normal((rows, WIDTHS[0]), np.float32)
        }
        calls = {
            "ours": prepare_ingot(module, inputs),
            "theirs": prepare_onnxruntime(path, inputs, threads),
        }
        error = measure.relative_error(calls["ours"](), calls["theirs"]())
        if not error < tolerance:
            raise RuntimeError(f"the results differ by {error:.2g}")
        ours, theirs = measure.median_milliseconds(calls, ROUNDS).values()
        cells += [f"{ours:.3g}, {theirs:.3g}", f"{theirs / ours:.2f}"]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    times = " | ".join(f"{rows} row(s): Ingot, ONNX Runtime, ms | speed-up" for rows in ROWS)
    print(f"| `accuracy_level` | block | zero points | {times} |")
    print("| ---: " * (3 + 2 * len(ROWS)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "stack.onnx"
        for level, block_size, has_zero_points in itertools.product(
            (4, 0), (32, 128), (False, True)
        ):
            onnx.save(stack(block_size, has_zero_points, level), path)
            tolerance = measure.QUANTIZED_TOLERANCE if level == 4 else measure.TOLERANCE
            cells = [str(level), str(block_size), "yes" if has_zero_points else "no"]
            cells += compare(path, threads, tolerance)
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
