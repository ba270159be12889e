"""Takes a model to an emulated board through the command line."""

import re

import numpy as np

from tflite_models import random_array

BOARDS = {"cortex-m4": "mps2_an386", "cortex-m55": "mps3_an547", "avr": "mega2560"}
# These cores run the same code as one of those.
MORE_BOARDS = {
    "cortex-m0plus": "microbit",
    "cortex-m7": "mps2_an500",
    "cortex-m33": "mps2_an505",
    "rv32": "virt_rv32",
}
# Checks what `tflite_samples.dense` computes.
CALL = ["--input", "1x4xi8=3 3 3 43", "--expected-output", "1x3xi8=3 7 11"]


def flashed_project(
    ingot_cli, folder, model, target, *options, platform="baremetal", board=None, flags=()
):
    archive = folder / "model.tar"
    ingot_cli("compile", model, "--target", target, "--output-format", "mlf", "-o", archive, *flags)
    board = board or (BOARDS | MORE_BOARDS)[target]
    return flash_archive(ingot_cli, archive, board, *options, platform=platform)


def flash_archive(ingot_cli, archive, board, *options, platform="baremetal"):
    project = archive.with_name("project")
    options = ["--project-option", f"board={board}", *options]
    ingot_cli("micro", "create-project", project, archive, platform, "--force", *options)
    ingot_cli("micro", "build", project, platform)
    ingot_cli("micro", "flash", project, platform)
    return project


def run_on_board(ingot_cli, project, inputs, *flags):
    given, taken = project / "inputs.npz", project / "outputs.npz"
    np.savez(given, **inputs)
    ingot_cli("run", "--device", "micro", project, "--inputs", given, "--outputs", taken, *flags)
    return list(np.load(taken).values())


def random_inputs(module, seed=0):
    random = np.random.default_rng(seed)
    return {x.name: random_array(random, x.dtype, x.shape) for x in module.inputs}


def stages_with_floats(dump):
    graph = next(dump.glob("*-fold-constants.txt")).read_text()
    nodes = set(re.findall(r"^(%\d+): (?=.*f32).* = (?:map|reduce|contract)", graph, re.M))
    stages = re.findall(r"^  stage (.*)", next(dump.glob("*-plan.txt")).read_text(), re.M)
    return [x for x in stages if nodes & set(x.split())]
