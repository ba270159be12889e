"""Takes a model to an emulated board through the command line."""

import contextlib
import os
import re
import threading
import tty

import numpy as np

from tflite_models import RELU, SAME, Op, constant, encode, options, random_array
from tflite_operators import Maker, like, window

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


def residual_network():
    t = Maker("int8", 1)

    def convolve(x, channels, size=3, stride=1, kind="Conv2D"):
        is_depthwise = kind != "Conv2D"
        shape = (1, size, size, channels) if is_depthwise else (channels, size, size, x.shape[3])
        weights = t.weights(shape, 3 * is_depthwise)
        y = t((1, x.shape[1] // stride, x.shape[2] // stride, channels), 6)
        table = window(kind, SAME, (stride, stride))
        if is_depthwise:
            table.depthMultiplier = 1
        name = "DEPTHWISE_CONV_2D" if is_depthwise else "CONV_2D"
        operators.append(Op(name, [x, weights, t.bias(channels, x, weights)], [y], table))
        return y

    operators = []
    a = convolve(t((1, 32, 24, 3)), 16)
    b = convolve(convolve(a, 16, kind="DepthwiseConv2D"), 16, 1)
    operators.append(
        Op("ADD", [a, b], [c := t(a.shape, 9)], options("Add", fusedActivationFunction=RELU))
    )
    d = convolve(c, 10, stride=2)
    operators.append(Op("MEAN", [d, constant([1, 2])], [like(d, (1, 10))], options("Reducer")))
    return encode(*operators)


@contextlib.contextmanager
def serial_port(board):
    """A pseudo-terminal, at whose other end `board` is called again and again."""
    far, near = os.openpty()
    tty.setraw(near)
    os.set_blocking(far, False)
    is_over = threading.Event()

    def serve():
        while not is_over.wait(0.001):
            with contextlib.suppress(BlockingIOError):
                board(far)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield f"port={os.ttyname(near)}"
    finally:
        is_over.set()
        thread.join()
        os.close(far)
        os.close(near)
