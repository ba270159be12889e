"""How a compile's time and memory grow with a graph's nodes. Run as `python -m bench.scaling`."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

RUNS = 3
NODE_COUNTS = (2_000, 20_000)
WIDTH = 16


class Builder:
    """A graph over tensors [n, WIDTH], with seeded weights."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.tensors = ["x"]

    def add(self, operator: str, *inputs: str) -> str:
        self.tensors.append(f"t{len(self.nodes)}")
        self.nodes.append(onnx.helper.make_node(operator, inputs, [self.tensors[-1]]))
        return self.tensors[-1]

    def weight(self, rank: int) -> str:
        name = f"w{len(self.initializers)}"
        values = self.random.standard_normal((WIDTH,) * rank, dtype=np.float32) / WIDTH
        self.initializers.append(onnx.numpy_helper.from_array(values, name))
        return name

    def model(self) -> onnx.ModelProto:
        x, y = (
            [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", WIDTH])]
            for name in (self.tensors[0], self.tensors[-1])
        )
        graph = onnx.helper.make_graph(self.nodes, "graph", x, y, self.initializers)
        return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)])


def elementwise(graph: Builder, x: str) -> None:
    graph.add("Tanh", graph.add("Add", graph.add("Mul", x, graph.weight(1)), graph.weight(1)))


def residual(graph: Builder, x: str) -> None:
    y = graph.add("Add", graph.add("MatMul", x, graph.weight(2)), graph.weight(1))
    graph.add("Add", x, graph.add("Relu", y))


def random_links(graph: Builder, x: str) -> None:
    operator = str(graph.random.choice(["Add", "Mul", "Sub", "Tanh", "Softmax", "MatMul"]))
    if operator in ("Tanh", "Softmax"):
        graph.add(operator, x)
    else:
        earlier = graph.tensors[graph.random.integers(len(graph.tensors))]
        graph.add(operator, x, graph.weight(2) if operator == "MatMul" else earlier)


Layer = Callable[[Builder, str], None]
LAYERS: dict[str, Layer] = {
    "a chain of elementwise operators": elementwise,
    "residual dense layers": residual,
    "random operators on random earlier tensors": random_links,
}


def compile_cost(layer: Layer, node_count: int, folder: Path) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of the median run of `ingot compile`."""
    graph = Builder()
    while len(graph.nodes) < node_count:
        layer(graph, graph.tensors[-1])
    onnx.save(graph.model(), folder / "model.onnx")
    # GNU time starts the command, as a child of this process would inherit its peak memory.
    ingot = str(Path(sys.executable).with_name("ingot"))
    command = [ingot, "compile", "model.onnx", "-o", "model.so"]
    costs = []
    for _ in range(RUNS):
        subprocess.run(["time", "-o", "cost", "-f", "%U %S %M", *command], cwd=folder, check=True)
        user, system, kilobytes = map(float, (folder / "cost").read_text().split())
        costs.append((user + system, kilobytes / 1e3))
    return sorted(costs)[RUNS // 2]


def main() -> None:
    few, many = NODE_COUNTS
    print(f"| {few:,} and {many:,} nodes | CPU time, s | ratio | peak memory, MB | ratio |")
    print("| --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for title, layer in LAYERS.items():
            (t0, m0), (t1, m1) = (compile_cost(layer, n, Path(folder)) for n in NODE_COUNTS)
            times = f"{t0:.2f}, {t1:.2f} | {t1 / t0:.1f}"
            print(f"| {title} | {times} | {m0:.0f}, {m1:.0f} | {m1 / m0:.1f} |", flush=True)


if __name__ == "__main__":
    main()
