"""Each call draws anew, and a seed gives one sequence in every language and on every target."""

import os
import pickle
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ingot
from firmware import flashed_project, run_on_board
from small_models import parse

pytestmark = pytest.mark.usefixtures("in_tmp_path")

NOISE = parse("""g () => (float[4] free, float[4] fixed) {
    free = RandomUniform <shape = [4]> ()
    fixed = RandomUniform <shape = [4], seed = 3.0> ()
}""")
FREE, FIXED = 0, 1
SEED = 2**63 + 0x0123_4567_89AB


@pytest.fixture(autouse=True)
def no_seed_afterwards():
    yield
    ingot.set_seed(None)


@pytest.fixture(scope="module")
def noise():
    return ingot.compile(NOISE)


def fresh(executable, seed=None):
    module = executable.jit(force_recompile=True)
    module.set_seed(seed)
    return module


def calls(module, count=3):
    """By call, output and element."""
    return np.array([module["main"]() for _ in range(count)])


def assert_all_differ(*draws):
    rows = np.concatenate(draws).reshape(-1, 4)
    assert len(np.unique(rows, axis=0)) == len(rows)


@pytest.mark.parametrize("target", ["host", "c", "opencl"])
def test_each_call_draws_anew_and_a_seed_repeats_them(noise, target):
    executable = ingot.compile(NOISE, target)
    first, second = (calls(fresh(executable)) for _ in range(2))
    assert_all_differ(first[:, FREE], second[:, FREE], first[:, FIXED])
    assert_array_equal(first[:, FIXED], second[:, FIXED])
    seeded = calls(fresh(executable, SEED))
    assert_array_equal(seeded, calls(fresh(noise, SEED)))
    assert_array_equal(seeded[:, FIXED], first[:, FIXED])
    others = (calls(fresh(noise, SEED ^ 1 << bit))[:, FREE] for bit in (0, 16, 32, 63))
    assert_all_differ(seeded[:, FREE], *others)


def test_the_process_has_one_sequence_for_modules_without_their_own(noise):
    expected = calls(fresh(noise, 1), 4)
    first, second, own = fresh(noise), fresh(noise), fresh(noise, 2)
    for _ in range(2):
        ingot.set_seed(1)
        own["main"]()
        assert_array_equal([x["main"]()[FREE] for x in (first, second) * 2], expected[:, FREE])
    assert_array_equal(calls(own, 1), calls(fresh(noise, 2))[2:])
    for seed in -1, 2**64, 0.5:
        with pytest.raises(ingot.UserError, match="the seed"):
            ingot.set_seed(seed)


def test_a_reset_starts_only_the_operators_own_seeds_again(noise):
    module = fresh(noise, 1)
    before = calls(module)
    module.reset_state()
    after = calls(module)
    assert_array_equal(before[:, FIXED], after[:, FIXED])
    assert_all_differ(before[:, FREE], after[:, FREE])


def test_threads_share_out_one_sequence():
    executable = ingot.compile(
        parse("""g () => (float[50000] free, float[50000] fixed) {
            free = RandomUniform <shape = [50000]> ()
            fixed = RandomUniform <shape = [50000], seed = 3.0> ()
        }""")
    )

    def draws(threads):
        main = fresh(executable, 1)["main"]
        with ThreadPoolExecutor(threads) as pool:
            made = pool.map(lambda _: [x[:4].tobytes() for x in main()], range(200))
        return [set(x) for x in zip(*made, strict=True)]

    alone = draws(1)
    assert [len(x) for x in alone] == [200, 200]
    assert draws(4) == alone


def test_forks_and_pickles_draw_apart(noise):
    module = fresh(noise)
    calls(module)
    copies = [pickle.loads(pickle.dumps(module)) for _ in range(2)]
    if (child := os.fork()) == 0:
        np.save("child.npy", calls(module))
        os._exit(0)
    os.waitpid(child, 0)
    assert_all_differ(
        np.load("child.npy")[:, FREE], *(calls(x)[:, FREE] for x in [module, *copies])
    )


def test_a_session_goes_on_when_it_compiles_again(noise):
    session = ingot.InferenceSession(
        parse("""g (int64[1] axes) => (float[4] free, float[?,?] y) {
            free = RandomUniform <shape = [4]> ()
            fixed = RandomUniform <shape = [4], seed = 3.0> ()
            y = Unsqueeze(fixed, axes)
        }""")
    )
    ingot.set_seed(1)
    made = [[x.ravel() for x in session.run(None, {"axes": [axis]})] for axis in (0, 1, 0)]
    assert_array_equal(made, calls(fresh(noise, 1)))


def test_the_command_line(noise, ingot_cli):
    onnx.save(NOISE, "model.onnx")
    noise.export_library("model.so")

    def run(*arguments):
        ingot_cli("run", *arguments, "--outputs", "out.npz")
        return np.array(list(np.load("out.npz").values()))

    for file in "model.onnx", "model.so":
        assert_array_equal(run(file, f"--seed=0{SEED}"), fresh(noise, SEED)["main"]())
        assert_all_differ(run(file)[FREE], run(file)[FREE])
    for seed in "-1", "1.5", str(2**64):
        assert "whole number" in ingot_cli("run", "model.so", f"--seed={seed}", status=2).stderr


def printed_by(program, *sources):
    Path("main.c").write_text(program)
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    subprocess.run(["cc", *strict, "main.c", *sources, "-lm", "-o", "main"], check=True)
    return np.frombuffer(subprocess.check_output(["./main"]), np.float32).reshape(-1, 2, 4)


@pytest.mark.parametrize(("target", "file"), [("host", "./noise.so"), ("c", "noise.c")])
def test_from_c(noise, target, file):
    ingot.compile(NOISE, target).export_library(file)
    program = r"""
        #include <stdio.h>
        #include "noise.h"
        static void draw(IngotContext* context) {
          IngotTensor outputs[2] = {{0}, {0}};
          if (ingot_noise()->call(context, 0, NULL, 0, outputs, 2) != INGOT_OK) return;
          for (int i = 0; i < 2; ++i) fwrite(outputs[i].data, sizeof(float), 4, stdout);
        }
        int main(void) {
          const IngotArtifact* model = ingot_noise();
          IngotContext *a, *b;
          if (model->create_context(NULL, &a) || model->create_context(NULL, &b)) return 1;
          draw(a), draw(b), draw(a);
          model->set_seed(a, 7);
          draw(a), draw(a);
          model->set_seed(b, 7 + 2 * INGOT_SEED_STEP);
          model->set_call_count(b, 2);
          draw(b);
          return 0;
        }
    """
    first, second = (printed_by(program, file) for _ in range(2))
    assert_all_differ(first[:3, FREE], second[:3, FREE])
    assert_array_equal(first[3:], calls(fresh(noise, 7)))
    assert_array_equal(first[:3, FIXED], first[[3, 3, 4], FIXED])


def test_in_your_own_firmware(noise, ingot_cli):
    onnx.save(NOISE, "model.onnx")
    ingot_cli("compile", "model.onnx", "--target", "cortex-m4", "-o", "noise.tar")
    with tarfile.open("noise.tar") as tar:
        tar.extractall(filter="data")
    program = r"""
        #include <stdio.h>
        #include "ingot_noise.h"
        int main(void) {
          for (int i = 0; i < 6; ++i) {
            float a[4], b[4];
            if (i == 3) ingot_noise_set_seed(7);
            if (ingot_noise_run(a, b)) return 1;
            fwrite(a, sizeof a, 1, stdout), fwrite(b, sizeof b, 1, stdout);
          }
          return 0;
        }
    """
    draws = printed_by(program, "-Icodegen/host/include", *Path().glob("codegen/host/src/*.c"))
    assert_array_equal(draws, np.concatenate([calls(fresh(noise, seed)) for seed in (0, 7)]))


@pytest.mark.parametrize("target", ["cortex-m4", "avr"])
def test_on_a_board(target, ingot_cli, tmp_path):
    model = parse("""g (float[1,4] x) => (float[4] y, int32[1,8] tokens) {
        y = RandomNormal <shape = [4]> ()
        tokens = Multinomial <sample_size = 8> (x)
    }""")
    onnx.save(model, "model.onnx")
    inputs = {"x": np.float32([[0, 1, 0, 1]])}
    project = flashed_project(ingot_cli, tmp_path, "model.onnx", target)
    assert_all_differ(*(run_on_board(ingot_cli, project, inputs)[0] for _ in range(2)))
    seeded = run_on_board(ingot_cli, project, inputs, f"--seed={SEED}")
    for ours, expected in zip(
        seeded, fresh(ingot.compile(model), SEED).run(inputs).values(), strict=True
    ):
        assert_allclose(ours, expected, atol=1e-5)
