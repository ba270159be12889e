"""TFLite models on this machine, beside LiteRT with XNNPACK: python -m bench.litert"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import ingot
from bench import measure, micro, tables

THREADS = (1, 2)


def race(path: Path, threads: int, library: Path) -> list[str]:
    """Both are timed as Python calls them: with the inputs going in, and the outputs coming out."""
    module = ingot.load_module(library, threads=threads)
    (port,) = module.inputs
    x = (
        np.random.default_rng(0)
        .uniform(-128, 128, [int(size) for size in port.shape])
        .astype(port.dtype)
    )
    function = module["main"]

    # Its default kernels are XNNPACK's.
    peer = Interpreter(str(path), num_threads=threads)
    peer.allocate_tensors()
    (given,), taken = (
        [x["index"] for x in ports]
        for ports in (peer.get_input_details(), peer.get_output_details())
    )

    def call_peer() -> object:
        peer.set_tensor(given, x)
        peer.invoke()
        return [peer.get_tensor(index) for index in taken]

    ours, theirs = measure.median_milliseconds(
        {"Ingot": lambda: function(x), "LiteRT": call_peer}, 4
    ).values()
    return [f"{1e3 * ours:.1f}", f"{1e3 * theirs:.1f}", f"{theirs / ours:.2f}×"]


def main() -> None:
    data = os.environ.get("INGOT_TEST_DATA") or sys.exit("INGOT_TEST_DATA must name the test data")
    paths = {name: Path(data, f"micro/models/{name}.tflite") for name in micro.PEER}
    paths["blazeface"] = Path(data, "real/blazeface/model.tflite")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, path in paths.items():
            library = Path(folder, f"{name}.so")
            ingot.compile(path).export_library(library)
            rows.append([name, *(cell for count in THREADS for cell in race(path, count, library))])
    columns = ["Ingot, µs", "LiteRT, µs", "speed-up"]
    print(
        tables.table(
            [
                "model",
                f"1 thread: {columns[0]}",
                *columns[1:],
                f"2 threads: {columns[0]}",
                *columns[1:],
            ],
            rows,
        )
    )


if __name__ == "__main__":
    main()
