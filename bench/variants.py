"""Measures what WebAssembly and reproducible results cost, beside Ingot's own usual code."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

import ingot
from bench import measure, models
from bench.models import Tensors
from bench.tables import table

ROUNDS = 4
TIMER = Path(__file__).with_name("time_module.mjs")
ROWS = {
    "ResNet-18": ("resnet18", models.image_inputs()),
    "ResNet-50": ("resnet50", models.image_inputs()),
    "MobileNetV2": ("mobilenetv2", models.image_inputs()),
    "MiniLM-L6, 128 tokens": ("minilm", models.token_inputs(1, 128)),
    "MiniLM-L6, 16 tokens": ("minilm", models.token_inputs(1, 16)),
    "BERT-base, 128 tokens": ("bert-dynamo", models.token_inputs(1, 128)),
    "ViT-B/16": ("vit-dynamo", models.image_inputs()),
}
WEB_ROWS = ("MobileNetV2", "ResNet-18", "MiniLM-L6, 128 tokens")


def native(executable: ingot.Executable, inputs: Tensors, path: Path) -> measure.Call:
    executable.export_library(path)
    module = ingot.load_module(path, threads=1)
    return lambda: list(module.run(inputs).values())


def milliseconds_in_node(loader: Path, inputs: Tensors, threads: int) -> float:
    request = {name: [x.dtype.name, x.shape, x.ravel().tolist()] for name, x in inputs.items()}
    command = ["node", str(TIMER), str(loader), str(threads)]
    return float(subprocess.check_output(command, input=json.dumps(request), text=True))


def web_row(title: str, folder: Path) -> list[str]:
    name, inputs = ROWS[title]
    path = models.fetch(name)
    ingot.compile(path, "wasm32").export_library(folder / "model.wasm")
    call = native(ingot.compile(path, "x86-64-v2"), inputs, folder / "model.so")
    rounds = [
        (
            measure.median_milliseconds({"": call}, 1)[""],
            *(milliseconds_in_node(folder / "model.mjs", inputs, threads) for threads in (1, 2)),
        )
        for _ in range(ROUNDS)
    ]
    own, one, two = map(statistics.median, zip(*rounds, strict=True))
    return [title, f"{own:.1f}", f"{one:.1f}", f"{own / one:.2f}", f"{two:.1f}"]


def reproducible_costs(title: str, target: str, folder: Path) -> tuple[float, float]:
    name, inputs = ROWS[title]
    calls = {
        str(x): native(
            ingot.compile(models.fetch(name), target, reproducible=x), inputs, folder / f"{x}.so"
        )
        for x in (False, True)
    }
    usual, reproducible = measure.median_milliseconds(calls, ROUNDS).values()
    return usual, reproducible


def print_web(folder: Path) -> None:
    header = ["model", "x86-64-v2, ms", "Node, ms", "share of the speed", "Node on 2 threads, ms"]
    print(table(header, [web_row(title, folder) for title in WEB_ROWS]))


def print_reproducible(folder: Path, targets: list[str]) -> None:
    times = {title: [reproducible_costs(title, x, folder) for x in targets] for title in ROWS}
    header = [
        "1 thread",
        *(cell for x in targets for cell in (f"`{x}`: usual, reproducible, ms", "cost")),
    ]
    rows = [
        [title, *(cell for a, b in pairs for cell in (f"{a:.2f}, {b:.2f}", f"{b / a - 1:+.0%}"))]
        for title, pairs in times.items()
    ]
    means = (
        statistics.geometric_mean(b / a for a, b in x) for x in zip(*times.values(), strict=True)
    )
    rows.append(["geometric mean", *(cell for x in means for cell in ("", f"{x - 1:+.0%}"))])
    print(table(header, rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variant", choices=["web", "reproducible"])
    parser.add_argument("--targets", nargs="+", default=["x86-64-v3", "x86-64-v4", "host"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.variant == "web":
            print_web(Path(folder))
        else:
            print_reproducible(Path(folder), arguments.targets)


if __name__ == "__main__":
    main()
