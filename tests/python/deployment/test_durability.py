"""A compile that is killed or runs out of room breaks nothing, and one that ends is repeatable."""

import json
import os
import pickle
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
import small_models
from tflite_samples import dense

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


def export_ramp(name, target="host", start=1):
    """Its weights end in zeros, which a copy that has stopped early has too."""
    ramp = np.pad(np.arange(start, start + 99_001, dtype=np.float32), (0, 5000))
    model = small_models.parse("g (float[1] x) => (float[104001] y) { y = Mul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(ramp, "w"))
    ingot.compile(model, target).export_library(f"{name}.so", external_weights=True)
    return Path(f"{name}.weights").read_bytes()


@pytest.mark.parametrize("target", ["host", "x86-64-v2,x86-64-v3"])
def test_weights_of_the_right_length_that_are_partly_copied_are_refused(target):
    whole, other = export_ramp("model", target), export_ramp("other", target, start=2)
    size, last = len(whole), len(whole.rstrip(b"\0")) - 1
    gaps = [(64, size), (size // 2, size), (last, size), (size // 5, size // 5 + size // 32)]
    damaged = [whole[:start] + bytes(end - start) + whole[end:] for start, end in gaps]
    for content in *damaged, whole[: size // 2] + other[size // 2 :]:
        Path("model.weights").write_bytes(content)
        with pytest.raises(ingot.UserError, match=r"model\.weights.*damaged or only partly copied"):
            ingot.load_module("model.so")["main"](np.float32([1]))
    Path("model.weights").write_bytes(whole)
    assert ingot.load_module("model.so")["main"](np.float32([2]))[99_000] == 198_002


@pytest.mark.parametrize("target", ["host", "aarch64"])
def test_verify_checks_every_bit_of_external_weights(target, ingot_cli):
    whole, other = export_ramp("model", target), export_ramp("other", target, start=2)
    assert "model.weights is intact" in ingot_cli("verify", "model.so").stdout
    assert (
        json.loads(ingot_cli("verify", "model.so", "--json").stdout)["hash"] == whole[32:64].hex()
    )
    assert "give the model itself" in ingot_cli("verify", "model.so", INPUT, status=2).stderr
    for content, cause in [
        (whole[:1000] + bytes([whole[1000] ^ 1]) + whole[1001:], "damaged"),
        (whole[:-1] + b"\1", "damaged"),
        (whole[:-1], "damaged"),
        (whole[:10], "not the file"),
        (bytes(len(whole)), "not the file"),
        (other, "not the file"),
    ]:
        Path("model.weights").write_bytes(content)
        assert cause in ingot_cli("verify", "model.so", status=2).stderr
    os.remove("model.weights")
    assert "No such file" in ingot_cli("verify", "model.so", status=2).stderr


def scaled_by(factor):
    return small_models.parse(
        f"g (float[2] x) => (float[2] y) <float[2] w = {{{factor}, 1}}> {{ y = Mul(x, w) }}"
    )


def test_external_weights_travel_in_a_pickle():
    ingot.compile(scaled_by(3)).export_library("model.so", external_weights=True)
    module = ingot.load_module("model.so")
    ingot.compile(scaled_by(4)).export_library("model.so", external_weights=True)
    for _ in range(2):
        module = pickle.loads(pickle.dumps(module))
        assert module["main"](np.float32([2, 2])).tolist() == [6, 2]


def test_weights_that_are_overwritten_in_use_give_no_result():
    for name, factor in ("used.so", 3), ("other.so", 4):
        ingot.compile(scaled_by(factor)).export_library(name, external_weights=True)
    main = ingot.load_module("used.so")["main"]
    shutil.copyfile("other.weights", "used.weights")
    with pytest.raises(ingot.UserError, match="overwritten"):
        main(np.float32([2, 2]))


def test_a_private_file_stays_private_when_it_is_replaced():
    executable = ingot.compile(scaled_by(3))
    executable.export_library("model.so", external_weights=True)
    modes = {"model.so": 0o700, "model.h": 0o640, "model.weights": 0o600}
    for name, mode in modes.items():
        os.chmod(name, mode)
    executable.export_library("model.so", external_weights=True)
    assert {name: os.stat(name).st_mode & 0o777 for name in modes} == modes


def test_the_users_own_header_is_not_replaced():
    Path("model.h").write_text("int classify(void);")
    with pytest.raises(ingot.UserError, match="not Ingot's"):
        ingot.compile(scaled_by(3)).export_library("model.so")
    assert (os.listdir(), Path("model.h").read_text()) == (["model.h"], "int classify(void);")


def check_without_proc(cli_path):
    assert not os.listdir("/proc")
    x = np.float32([2, 2])
    modules = []
    for factor in range(6):
        executable = ingot.compile(scaled_by(factor))
        executable.export_library("model.so", external_weights=factor % 2 == 1)
        loaded = ingot.load_module("model.so")
        modules.append([executable.jit(), loaded, pickle.loads(pickle.dumps(loaded))])
    for factor, alike in enumerate(modules):
        assert [each["main"](x)[0] for each in alike] == [2 * factor] * 3
    onnx.save(scaled_by(7), "model.onnx")
    assert ingot.InferenceSession("model.onnx").run(None, {"x": x})[0][0] == 14
    command = [cli_path, "run", "model.onnx", "--input=2xf32=2", "--timing"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == "y: 2xf32=14 2\n"
    assert "read-cache" in done.stderr
    assert "link" not in done.stderr


def test_a_machine_without_proc(cli_path, tmp_path):
    if subprocess.run([*PRIVATE_MOUNTS, "true"], check=False).returncode != 0:
        pytest.skip("this user may not hide /proc")
    os.mkdir("scratch")
    script = 'mount -t tmpfs none /proc && exec "$@"'
    subprocess.run(
        [*PRIVATE_MOUNTS, "sh", "-c", script, "sh", sys.executable, __file__, cli_path],
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch")},
        check=True,
    )
    assert not os.listdir("scratch")


if __name__ == "__main__":
    check_without_proc(sys.argv[1])
