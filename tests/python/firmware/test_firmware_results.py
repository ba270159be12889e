"""What firmware computes on emulated boards, and the room that it takes."""

import json
import subprocess
import tarfile

import numpy as np
import pytest

import ingot
from firmware import (
    BOARDS,
    MORE_BOARDS,
    flashed_project,
    random_inputs,
    residual_network,
    run_on_board,
)
from tflite_models import Micro, assert_same, encode
from tflite_operators import CASES, Maker
from tflite_samples import MICRO_MODELS, branch_and_loop, dense, running_total

ARM = ["cortex-m4", "cortex-m55"]
# Between them, these take each schedule and each kind of instruction.
QUICK_CASES = [
    "BATCH_MATMUL-int16",
    "CONV_2D-int8",
    "CONV_2D-int16",
    "DEPTHWISE_CONV_2D-1-uint8",
    "FULLY_CONNECTED-channels-int8",
    "LSTM-batch-major-int8",
    "SUB-int16",
    "CONV_2D-float32",
]


def check_on_board(ingot_cli, folder, path, target, **where):
    module = ingot.compile(path).jit()
    inputs = random_inputs(module)
    project = flashed_project(ingot_cli, folder, path, target, **where)
    assert_same(run_on_board(ingot_cli, project, inputs), module.run(inputs).values())


def save(folder, model):
    (folder / "model.tflite").write_bytes(model)
    return folder / "model.tflite"


def mostly_full(names, quick):
    return [x if x in quick else pytest.param(x, marks=pytest.mark.full) for x in names]


@pytest.mark.parametrize("target", ARM)
@pytest.mark.parametrize("name", mostly_full(CASES, QUICK_CASES))
def test_operator(ingot_cli, tmp_path, name, target):
    dtype, build, _ = CASES[name]
    check_on_board(ingot_cli, tmp_path, save(tmp_path, encode(build(Maker(dtype, 0)))), target)


@pytest.mark.parametrize("target", ["cortex-m0plus", "rv32"])
@pytest.mark.parametrize("name", mostly_full(QUICK_CASES, ["CONV_2D-int16", "CONV_2D-float32"]))
def test_operator_on_a_core_without_floats(ingot_cli, tmp_path, name, target):
    test_operator(ingot_cli, tmp_path, name, target)


@pytest.mark.parametrize("target", ARM)
@pytest.mark.parametrize("name", mostly_full(MICRO_MODELS, ["kws_int8"]))
def test_published_model(ingot_cli, tmp_path, test_data, name, target):
    check_on_board(ingot_cli, tmp_path, test_data / f"micro/models/{name}.tflite", target)


@pytest.mark.parametrize("target", BOARDS | MORE_BOARDS)
def test_layers_stream_by_rows(ingot_cli, tmp_path, target):
    path = save(tmp_path, residual_network())
    inputs = random_inputs(ingot.compile(path).jit())
    project = flashed_project(
        ingot_cli, tmp_path, path, target, board="mps2_an386" if target == "avr" else None
    )
    assert_same(run_on_board(ingot_cli, project, inputs), Micro(path.read_bytes())(inputs.values()))
    memory = json.loads((project / "metadata.json").read_text())["modules"]["model"]["memory"]
    one_layer = 32 * 24 * 16
    assert memory["functions"]["main"][0]["workspace_size_bytes"] < one_layer


@pytest.mark.parametrize("target", ["cortex-m4", "avr"])
def test_subgraphs(ingot_cli, tmp_path, target):
    check_on_board(ingot_cli, tmp_path, save(tmp_path, branch_and_loop()), target)


@pytest.mark.parametrize("target", ARM)
@pytest.mark.parametrize(
    ("sample", "expected"), [("yes", [-128, -128, 127, -128]), ("no", [-128, -114, -128, 114])]
)
def test_speech_tells_yes_from_no(ingot_cli, tmp_path, test_data, target, sample, expected):
    project = flashed_project(
        ingot_cli, tmp_path, test_data / "micro/models/micro_speech.tflite", target
    )
    wanted = "1x4xi8=" + " ".join(map(str, expected))
    given = f"@{test_data}/micro/inputs/micro_speech_{sample}.npy"
    ingot_cli("run", "--device", "micro", project, "--input", given, "--expected-output", wanted)


def test_hello_world_as_an_arduino_sketch(ingot_cli, tmp_path, test_data):
    path = test_data / "micro/models/hello_world_int8.tflite"
    project = flashed_project(ingot_cli, tmp_path, path, "avr", platform="arduino")
    (name,) = (x.name for x in ingot.compile(path).jit().inputs)
    for x in np.int8([-128, -64, 3, 127]).reshape(-1, 1, 1):
        assert_same(run_on_board(ingot_cli, project, {name: x}), Micro(path.read_bytes())([x]))


def test_two_models_link_into_one_program(ingot_cli, tmp_path):
    for name, model in ("sum", running_total(["add", "peek"])), ("dense", dense()):
        ingot_cli(
            "compile",
            save(tmp_path, model),
            "--target",
            "cortex-m55",
            "-o",
            tmp_path / f"{name}.tar",
        )
        with tarfile.open(tmp_path / f"{name}.tar") as tar:
            tar.extractall(tmp_path, filter="data")
    (tmp_path / "main.c").write_text(r"""
        #include <stdio.h>
        #include "ingot_dense.h"
        #include "ingot_sum.h"
        int main(void) {
          float x[INGOT_SUM_INPUT0_COUNT] = {1, 2, 3}, y[3], total[3], first[3];
          int8_t a[4] = {3, 3, 3, 43}, b[INGOT_DENSE_OUTPUT0_COUNT];
          int fault = ingot_sum_run(x, y) | ingot_dense_run(a, b) | ingot_sum_run_add(x, y);
          fault |= ingot_sum_run_peek(total);
          ingot_sum_reset();
          fault |= ingot_sum_run_peek(first);
          printf("%g %g %d %d %d", total[2], first[2], b[0], b[1], b[2]);
          return fault;
        }
    """)
    code = tmp_path / "codegen/host"
    strict = [
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        "-fsanitize=address,undefined",
    ]
    sources = [tmp_path / "main.c", *code.glob("src/*.c")]
    subprocess.run(
        ["gcc", *strict, "-I", code / "include", *sources, "-o", tmp_path / "main"], check=True
    )
    assert subprocess.check_output([tmp_path / "main"]) == b"16 10 3 7 11"


PAINTER = r"""
#include "model/ingot_model.h"
#include "print.h"

extern uint8_t data_start[];
static int8_t input[INGOT_MODEL_INPUT0_COUNT], output[INGOT_MODEL_OUTPUT0_COUNT];

/* Paints all RAM below the stack pointer, and counts what a call changes. */
void ingot_main(void) {
  volatile uint8_t* top;
  __asm__ volatile("mov %0, sp" : "=r"(top));
  for (volatile uint8_t* at = data_start; at < top; ++at) *at = 0x5a;
  for (int i = 0; i < INGOT_MODEL_INPUT0_COUNT; ++i) input[i] = (int8_t)(i * i % 89);
  ingot_model_run(input, output);
  int32_t changed = 0;
  for (volatile uint8_t* at = data_start; at < top; ++at) changed += *at != 0x5a;
  print_integer(changed);
  print_text("\ndone\n");
}
"""


@pytest.mark.parametrize("target", ARM)
def test_the_reported_ram_is_true(ingot_cli, tmp_path, target):
    path = save(tmp_path, residual_network())
    project = flashed_project(ingot_cli, tmp_path, path, target)
    report = json.loads(ingot_cli("bench", "--device", "micro", project, "--json").stdout)
    assert report["instructions"] > 0
    project = flashed_project(ingot_cli, tmp_path, path, target, "project_type=standalone")
    (project / "src/application.c").write_text(PAINTER)
    ingot_cli("micro", "build", project)
    ingot_cli("micro", "flash", project)
    changed = int(ingot_cli("run", "--device", "micro", project).stdout)
    assert 0.9 * report["ram_bytes"] < changed <= report["ram_bytes"]

    # The limits are checked against the same figures.
    flags = ["compile", path, "--target", target, "-o", tmp_path / "model.tar"]
    ingot_cli(*flags, "--max-ram", report["ram_bytes"] + 64, "--max-flash", report["flash_bytes"])
    error = ingot_cli(*flags, "--max-ram", report["ram_bytes"] - 1, status=2).stderr
    assert "tensors between layers" in error
    assert "(CONV_2D)" in error
    assert "weights" in ingot_cli(*flags, "--max-flash", report["flash_bytes"] - 1, status=2).stderr
