"""Firmware on emulated boards, beside TFLite Micro with CMSIS-NN: python -m bench.micro"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

BOARDS = {"cortex-m4": "mps2_an386", "cortex-m55": "mps3_an547"}


class Peer(NamedTuple):
    """TFLite Micro 90b983c2 with CMSIS-NN 4ab83cc3, by GCC 12.2 at -O2, under QEMU 7.2."""

    instructions: tuple[int, int]
    flash_beyond_weights: int
    weights: int
    arena: int


PEER = {
    "micro_speech": Peer((1_495_360, 1_018_350), 45_536, 16_704, 6_836),
    "kws_int8": Peer((7_697_240, 1_813_650), 82_228, 24_376, 22_820),
    "vww_int8": Peer((24_101_520, 6_558_400), 166_884, 219_072, 100_708),
    "resnet_int8": Peer((29_863_160, 4_911_450), 70_216, 78_752, 54_996),
    "ad_int8": Peer((582_880, 285_500), 33_460, 270_880, 2_580),
}


def ingot(*arguments: str | Path) -> str:
    command = [Path(sys.executable).with_name("ingot"), *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(model: Path, target: str) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as folder:
        archive, project = Path(folder, "model.tar"), Path(folder, "project")
        ingot("compile", model, "--target", target, "-o", archive)
        ingot("micro", "create-project", project, archive, "baremetal")
        ingot("micro", "build", project, "--project-option", f"board={BOARDS[target]}")
        ingot("micro", "flash", project)
        report: dict[str, int] = json.loads(ingot("bench", "--device", "micro", project, "--json"))
        return report


def print_table(models: Path, core: int, target: str) -> None:
    print(f"| {target} | instructions | fewer by | flash beyond weights | share | RAM | share |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    ratios = []
    for name, peer in PEER.items():
        report = measure(models / f"{name}.tflite", target)
        count, ram = report["instructions"], report["ram_bytes"]
        flash = report["flash_bytes"] - peer.weights
        ratios.append(
            (peer.instructions[core] / count, flash / peer.flash_beyond_weights, ram / peer.arena)
        )
        cells = f"{count:,} | {ratios[-1][0]:.2f}× | {flash:,} | {ratios[-1][1]:.2f}"
        print(f"| {name} | {cells} | {ram:,} | {ratios[-1][2]:.2f} |", flush=True)
    means = map(geometric_mean, zip(*ratios, strict=True))
    print("| geometric mean | | {:.2f}× | | {:.2f} | | {:.2f} |\n".format(*means))


def main() -> None:
    data = os.environ.get("INGOT_TEST_DATA") or sys.exit("INGOT_TEST_DATA must name the test data")
    for core, target in enumerate(BOARDS):
        print_table(Path(data, "micro/models"), core, target)


if __name__ == "__main__":
    main()
