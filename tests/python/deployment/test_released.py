"""All that released versions wrote still opens. Each folder is named after its commit."""

import os
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ingot
from checkout import ROOT
from small_models import parse

pytestmark = pytest.mark.usefixtures("in_tmp_path")

KNOWN = {
    "beside.so",
    "beside.weights",
    "digits.h",
    "digits.so",
    "executable.pickle",
    "operators.so",
    "project",
    "seven.npy",
    "speech.tar",
}


@pytest.fixture
def releases(test_data):
    folder = test_data.parent / "released"
    if not folder.is_dir():
        pytest.skip("there is no folder 'released' beside INGOT_TEST_DATA")
    found = sorted(x for x in folder.iterdir() if x.is_dir())
    assert found
    return found


def test_no_file_goes_untested(releases):
    for release in releases:
        assert {x.name for x in release.iterdir()} <= KNOWN, release


def test_artifacts_and_pickles(releases, ingot_cli):
    for release in releases:
        modules = [ingot.load_module(release / name) for name in ("digits.so", "beside.so")]
        modules.append(pickle.loads((release / "executable.pickle").read_bytes()).jit())
        for module in modules + pickle.loads(pickle.dumps(modules)):
            module.set_seed(1)
            assert module["main"](np.load(release / "seven.npy")).argmax() == 7, release
        for name in "digits.so", "beside.so":
            ingot_cli("inspect", release / name)
            ingot_cli("run", release / name, f"--input=@{release}/seven.npy", "--output=@y.npy")
            assert np.load("y.npy").argmax() == 7, release
        if (release / "beside.weights").read_bytes()[16] == 1:
            assert "version 1" in ingot_cli("verify", release / "beside.so", status=2).stderr


def test_a_c_program_with_the_released_header(releases):
    Path("main.c").write_text(r"""
        #include <stdio.h>
        #include "digits.h"
        int main(void) {
          const IngotTensorInfo* info = ingot_digits()->functions[0]->inputs;
          static float pixels[1 << 16];
          int64_t shape[8];
          for (int i = 0; i < info->ndim; ++i) shape[i] = info->shape[i] < 0 ? 1 : info->shape[i];
          IngotTensor x = {pixels, {INGOT_CPU, 0}, info->ndim, info->dtype, shape}, y = {0};
          IngotContext* context;
          if (!fread(pixels, 1, sizeof pixels, stdin) ||
              ingot_digits()->create_context(NULL, &context) ||
              ingot_digits()->call(context, 0, &x, 1, &y, 1)) return 1;
          return fwrite(y.data, sizeof(float), 10, stdout) != 10;
        }
    """)
    # Such a program also takes an artifact of today's.
    ingot.compile(ROOT / "examples/demo/digits.onnx").export_library("digits.so")
    os.remove("digits.h")
    for release in releases:
        for library in release / "digits.so", "./digits.so":
            subprocess.run(["cc", "main.c", "-I", release, library, "-o", "main"], check=True)
            scores = subprocess.check_output(
                ["./main"], input=np.load(release / "seven.npy").tobytes()
            )
            assert np.frombuffer(scores, np.float32).argmax() == 7, release


def test_operators(releases):
    model = parse("""g (float[3] x, float[3] y, float[3] d)
        => (float[3] z, float[3] a, float[3] b) {
        z = my.SmoothAdd(x, y)
        a, b = my.SmoothAddBackward(x, y, d)
    }""")
    x, y, d = np.float32([[1, -2, 0], [0.5, 1, 0], [1, 2, 3]])
    push = np.tanh(x + y)
    gradient = d * (1 + 0.5 * (1 - push**2))
    for release in releases:
        main = ingot.compile(model, ops=[release / "operators.so"])["main"]
        np.testing.assert_allclose(main(x, y, d), [x + y + 0.5 * push, gradient, gradient], 1e-6)


def test_firmware(releases, test_data, ingot_cli):
    for release in releases:
        old, new = Path(release.name, "old"), Path(release.name, "new")
        shutil.copytree(release / "project", old, copy_function=shutil.copyfile)
        for folder, _, _ in os.walk(old):
            os.chmod(folder, 0o700)
        assert "int8[1,1960]" in ingot_cli("inspect", release / "speech.tar").stdout
        board = "--project-option=board=mps2_an386"
        ingot_cli("micro", "create-project", new, release / "speech.tar", "baremetal", board)
        updated = shutil.copytree(old, old.with_name(old.name + "-updated"))
        ingot_cli("micro", "create-project", "-f", updated, release / "speech.tar", "baremetal")
        assert (updated / "src/port.c.old").read_bytes() == (old / "src/port.c").read_bytes()
        for project in old, new, updated:
            ingot_cli("micro", "build", project)
            ingot_cli("micro", "flash", project)
            yes = f"--input=@{test_data}/micro/inputs/micro_speech_yes.npy"
            ingot_cli("run", "--device=micro", project, yes, "--output=@y.npy")
            assert np.load("y.npy").argmax() == 2, project
