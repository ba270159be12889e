"""A compile that is killed or runs out of room breaks nothing, and one that ends is repeatable."""

import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
import small_models
from test_tflite_models import dense

pytestmark = pytest.mark.usefixtures("in_tmp_path")

INPUT = "--input=1xf32=1"
PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_DIR", "cache")
    # Its large weight makes writing a good share of the work.
    content = small_models.parse("g (float[1] x) => (float[2000000] y) { y = Mul(x, w) }")
    weight = np.arange(2_000_000, dtype=np.float32)
    content.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(content, "model.onnx")
    return "model.onnx"


@pytest.mark.parametrize(
    "command", [["compile", "-o", "model.so"], ["run", INPUT, "--print-top=1"]]
)
def test_a_kill_at_any_moment_leaves_whole_files_or_none(command, model, cli_path):
    def written():
        return {x: x.read_bytes() for x in Path().rglob("[!.]*") if x.is_file() and x.name != model}

    def start():
        return subprocess.Popen(
            [cli_path, command[0], model, *command[1:]], stdout=subprocess.DEVNULL
        )

    began = time.monotonic()
    assert start().wait() == 0
    duration = time.monotonic() - began
    whole = written()
    assert max(map(len, whole.values())) > 8_000_000

    draw = random.Random(0)
    for _ in range(100):
        for path in written():
            path.unlink()
        process = start()
        time.sleep(draw.uniform(0, duration))
        process.kill()
        process.wait()
        assert all(content == whole[path] for path, content in written().items())
    assert start().wait() == 0
    assert written() == whole


def test_a_full_disk_keeps_the_old_artifact_and_caches_nothing(model, cli_path):
    if subprocess.run([*PRIVATE_MOUNTS, "true"], check=False).returncode != 0:
        pytest.skip("this user may not mount a small disk")
    ingot.compile(small_models.dense()).export_library("old.so")
    script = f"""mkdir disk && mount -t tmpfs -o size=1m small disk && cp old.so disk/model.so
        "$0" compile {model} -o disk/model.so; echo $?
        cmp old.so disk/model.so; echo $?
        INGOT_CACHE_DIR=disk/cache "$0" run {model} {INPUT} --print-top=1 >/dev/null; echo $?
        find disk -type f -size +0"""
    done = subprocess.run(
        [*PRIVATE_MOUNTS, "sh", "-c", script, cli_path], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["2", "0", "0", "disk/model.so"]
    assert "No space left" in done.stderr


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("model.onnx", ["-o", "model.so"]),
        ("model.onnx", ["-o", "model.so", "--target=x86-64-v2,x86-64-v4"]),
        ("model.onnx", ["-o", "model.so", "--target=opencl"]),
        ("model.onnx", ["-o", "model.so", "--target=c"]),
        ("model.tflite", ["-o", "model.tar", "--target=cortex-m55", "--output-format=mlf"]),
    ],
)
def test_two_folders_get_the_same_bytes(name, flags, cli_path):
    content = dense() if name.endswith("tflite") else small_models.chain(6).SerializeToString()
    results = []
    for folder, prefix in [
        (Path("a"), []),
        (Path("another one/deeper"), ["taskset", "-c", str(min(os.sched_getaffinity(0)))]),
    ]:
        folder.mkdir(parents=True)
        (folder / name).write_bytes(content)
        environment = os.environ | {"INGOT_CACHE_SIZE": "0", "HOME": str(folder.absolute())}
        command = [*prefix, cli_path, "compile", (folder / name).absolute(), *flags]
        subprocess.run(command, cwd=folder, env=environment, check=True)
        results.append({x.name: x.read_bytes() for x in folder.iterdir()})
        shutil.rmtree(folder)
    assert results[0] == results[1]


@pytest.mark.parametrize("target", ["host", "x86-64-v2,x86-64-v4", "opencl"])
def test_weights_beside_the_artifact_move_with_it_and_are_checked(target, model, ingot_cli):
    os.mkdir("first")
    ingot_cli("compile", model, "-o", "first/a.b.so", "--weights=external", "--target", target)
    os.rename("first", "second")
    artifact, weights = Path("second/a.b.so"), Path("second/a.b.weights")
    assert artifact.stat().st_size < 1 << 20
    results = ingot.load_module(artifact)["main"](np.float32([2]))
    np.testing.assert_array_equal(results, 2 * np.arange(2_000_000))

    whole = weights.read_bytes()
    for content, cause in [
        (whole[:-1], "length"),
        (whole[:40] + bytes(8) + whole[48:], "not the file"),
    ]:
        weights.write_bytes(content)
        assert cause in ingot_cli("run", artifact, INPUT, status=2).stderr
    weights.unlink()
    assert "a.b.weights: No such file" in ingot_cli("run", artifact, INPUT, status=2).stderr
    weights.write_text("the model's own data")
    assert (
        "not Ingot's"
        in ingot_cli("compile", model, "-o", artifact, "--weights=external", status=2).stderr
    )
