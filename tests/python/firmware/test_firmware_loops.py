"""The loops for Arm's DSP instructions and for Helium, on seeded odd shapes."""

import subprocess
import tarfile

import numpy as np
import pytest

import ingot
from firmware import flashed_project, random_inputs, run_on_board
from tflite_models import RELU, SAME, VALID, Micro, Op, assert_same, constant, encode, options
from tflite_operators import Maker, window

ARM = ["cortex-m4", "cortex-m55"]
SEEDS = [0, *(pytest.param(x, marks=pytest.mark.full) for x in range(1, 9))]


def convolution(t, image, size, stride, channels=None, padding=SAME, multiplier=1):
    """Without `channels` it is depthwise."""
    x = t((1, *image))
    kind, name = ("Conv2D", "CONV_2D") if channels else ("DepthwiseConv2D", "DEPTHWISE_CONV_2D")
    table = window(kind, padding, stride, fusedActivationFunction=int(t.random.integers(2)) * RELU)
    if channels:
        weights = t.weights((channels, *size, image[2]), 0)
    else:
        channels, table.depthMultiplier = image[2] * multiplier, multiplier
        weights = t.weights((1, *size, channels), 3)
    lost = np.subtract(size, 1) * (padding == VALID)
    shape = (1, *-((lost - image[:2]) // stride), channels)
    y = t(shape, np.sqrt(weights.data.size / shape[3]))
    return Op(name, [x, weights, t.bias(shape[3], x, weights)], [y], table)


def dense(t, rows, depth, columns, fill=None):
    x, weights = t((rows, depth)), t.weights((columns, depth))
    if fill is not None:
        weights = constant(np.resize(fill, (depth, columns)).T, "int8", scale=weights.scale)
    y = t((rows, columns), np.sqrt(depth) * (1 if fill is None else 20))
    return Op("FULLY_CONNECTED", [x, weights, t.bias(columns, x, weights)], [y])


def products(t):
    def odd(low, high):
        return int(t.random.integers(low, high))

    return [
        dense(t, 1, odd(150, 300), odd(5, 12)),
        dense(t, odd(4, 9), 16 * odd(9, 14), odd(5, 12)),
        dense(t, odd(2, 6), odd(1, 9), odd(2, 8)),
        convolution(t, (odd(5, 9), odd(5, 9), 8 * odd(1, 5)), (1, 1), (1, 1), odd(16, 20)),
        convolution(t, (odd(5, 9), odd(5, 9), odd(1, 4)), (3, odd(3, 6)), (2, 2), odd(7, 18)),
        convolution(t, (odd(3, 7), odd(3, 7), 16), (3, 3), (1, 1), odd(16, 20)),
        convolution(t, (odd(4, 7), odd(4, 7), odd(4, 12)), (2, 3), (1, 2), odd(2, 9), VALID),
    ]


def windows(t):
    def image(channels):
        return (*map(int, t.random.integers(3, 12, 2)), int(channels))

    return [
        convolution(t, image(4 * t.random.integers(1, 40)), (3, 3), (1, 1)),
        convolution(t, image(t.random.integers(2, 20)), (3, 3), (2, 2)),
        convolution(t, image(t.random.integers(2, 20)), (5, 5), (1, 1)),
        convolution(t, (1, int(t.random.integers(30, 40)), 6), (1, 15), (1, 1)),
        convolution(t, image(5), (3, 3), (1, 2), multiplier=int(t.random.integers(2, 5))),
        convolution(t, image(8), (2, 3), (2, 1), padding=VALID),
    ]


def unfoldable(t):
    """Two columns can't share their int16 if the sums are too long, or a weight can't borrow."""
    return [
        *(dense(t, rows, 600, 6, fill=[-3, 127]) for rows in (1, 2, 4)),
        *(dense(t, rows, 40, 6, fill=[-1, -128]) for rows in (1, 3)),
        # This is the longest sum of such weights that can be folded.
        dense(t, 3, 516, 2, fill=[-127, -127]),
        Op(
            "BATCH_MATMUL",
            [t((2, 5, 21)), t((2, 21, 7))],
            [t((2, 5, 7), 12)],
            options("BatchMatMul"),
        ),
    ]


def check(ingot_cli, folder, layers, target, adjust=lambda x: x):
    path = folder / "model.tflite"
    path.write_bytes(encode(*layers))
    inputs = {name: adjust(x) for name, x in random_inputs(ingot.compile(path).jit()).items()}
    actual = run_on_board(ingot_cli, flashed_project(ingot_cli, folder, path, target), inputs)
    assert_same(actual, Micro(path.read_bytes())(inputs.values()))
    return actual


@pytest.mark.parametrize("target", ARM)
@pytest.mark.parametrize("seed", SEEDS)
def test_bytes(ingot_cli, tmp_path, target, seed):
    t = Maker("int8", seed)
    for y in check(ingot_cli, tmp_path, products(t) + windows(t), target):
        assert y.min() < y.max()


@pytest.mark.parametrize("seed", SEEDS)
def test_floats(ingot_cli, tmp_path, seed):
    t = Maker("float32", seed)
    check(ingot_cli, tmp_path, products(t) + windows(t), "cortex-m55")


def test_elementwise_floats_keep_subnormal_numbers(ingot_cli, tmp_path):
    t = Maker("float32", 0)
    path = tmp_path / "model.tflite"
    path.write_bytes(encode(Op("MUL", [t((19,)), t((19,))], [t((19,))], options("Mul"))))
    inputs = random_inputs(ingot.compile(path).jit())
    x, y = inputs.values()
    x *= np.float32(1e-39)
    project = flashed_project(ingot_cli, tmp_path, path, "cortex-m55")
    assert (x * y).all()
    np.testing.assert_array_equal(run_on_board(ingot_cli, project, inputs), [x * y])


def test_weights_at_the_limits_of_folding(ingot_cli, tmp_path):
    def with_an_extreme_row(x):
        x[1:2] = -128
        return x

    check(ingot_cli, tmp_path, unfoldable(Maker("int8", 0)), "cortex-m4", with_an_extreme_row)


@pytest.mark.parametrize("core", [*ARM, pytest.param("cortex-m55+nofp", marks=pytest.mark.full)])
@pytest.mark.parametrize("flags", ["-O0", "-Og -fno-omit-frame-pointer", "-Os -ffixed-r9"])
def test_the_assembly_finds_registers(ingot_cli, tmp_path, core, flags):
    t = Maker("int8", 0)
    layers = [*products(t)[:3], *unfoldable(t)[:3], dense(Maker("float32", 0), 2, 9, 8)]
    (tmp_path / "model.tflite").write_bytes(encode(*layers))
    archive = tmp_path / "model.tar"
    ingot_cli("compile", tmp_path / "model.tflite", "--target", "cortex-m55", "-o", archive)
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path, filter="data")
    code = tmp_path / "codegen/host"
    compiler = ["arm-none-eabi-gcc", f"-mcpu={core}", "-mfloat-abi=softfp", "-Wall", "-Werror"]
    sources = ["-I", code / "include", "-c", *code.glob("src/*.c")]
    subprocess.run([*compiler, *flags.split(), *sources], cwd=tmp_path, check=True)
