"""IREE's command lines, with only the program's name changed."""

import json
from pathlib import Path

import numpy as np
import pytest

MODULE = """
func.func @both(%x: tensor<?x2xf32>) -> (tensor<?x2xf32>, tensor<i32>) {
  %0 = stablehlo.abs %x : tensor<?x2xf32>
  %1 = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x2xf32>) -> tensor<i32>
  return %0, %1 : tensor<?x2xf32>, tensor<i32>
}
"""
CALL = ("--module=m.vmfb", "--function=both", "--input=2x2xf32=-1 2 -3.5 4")
RESULTS = """EXEC @both
result[0]: hal.buffer_view
2x2xf32=[1 2][3.5 4]
result[1]: hal.buffer_view
i32=2
"""


@pytest.fixture(autouse=True)
def compiled(ingot_cli, in_tmp_path):
    Path("m.mlir").write_text(MODULE)
    flags = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=host"]
    assert ingot_cli("compile", "m.mlir", *flags, "-o", "m.vmfb").stderr == ""


@pytest.mark.parametrize("device", ["local-task", "local-sync", "local-task://"])
def test_results(ingot_cli, device):
    assert ingot_cli("run", *CALL, f"--device={device}").stdout == RESULTS


def test_a_model_prints_alike_and_a_type_alone_is_zeros(ingot_cli):
    assert ingot_cli("run", "m.mlir", *CALL[1:]).stdout == RESULTS
    assert "1x2xf32=[0 0]" in ingot_cli("run", "--module", "m.vmfb", "--input=1x2xf32").stdout


def test_expected_outputs(ingot_cli):
    def compare(first, *flags, status=0):
        expected = [f"--expected_output=2x2xf32={first} 2 3.5 4", "--expected_output=(ignored)"]
        return ingot_cli("run", *CALL, *expected, *flags, status=status).stdout

    assert "[SUCCESS] all function outputs matched" in compare(1)
    assert "[FAILED] result[0]" in compare(1.2, status=1)
    assert "[SUCCESS]" in compare(1.2, "--expected_f32_threshold=0.25f")


def test_outputs(ingot_cli):
    assert "i32=2" in ingot_cli("run", *CALL, "--output=@a.npy", "--output=-").stdout
    assert np.load("a.npy").tolist() == [[1, 2], [3.5, 4]]
    assert ingot_cli("run", *CALL, "--output=", "--output=@b.bin").stdout == "EXEC @both\n"
    assert np.fromfile("b.bin", np.int32) == 2


def test_flag_files(ingot_cli):
    lines = ["# The call.", "--module=m.vmfb", "", "// More.", "  --flagfile=inner.txt  "]
    Path("flags.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    Path("inner.txt").write_text('--function=both\r--input="2x2xf32=-1 2 -3.5 4"')
    assert ingot_cli("run", "--flagfile=flags.txt").stdout == RESULTS
    Path("inner.txt").write_text("--flagfile=flags.txt")
    assert "nested" in ingot_cli("run", "--flagfile=flags.txt", status=2).stderr
    Path("inner.txt").write_text("--function=both\nmodule=x")
    assert "inner.txt: line 2" in ingot_cli("run", "--flagfile=flags.txt", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--input=2x2xf32=1 2 3"], "4 elements"),
        (["--output=@a.npy"], "1 value, and the model has 2"),
        (["--output=a.npy", "--output="], "@FILE"),
        (["--output=@a.npy", "--output=@none/b.npy"], "none/b.npy"),
        (["--device=vulkan"], "vulkan"),
        (["--flagfile=none"], "none"),
    ],
)
def test_bad_calls(ingot_cli, flags, cause):
    assert cause in ingot_cli("run", *CALL, *flags, status=2).stderr
    assert not Path("a.npy").exists()


def test_google_benchmarks_layout(ingot_cli):
    flags = ["--benchmark_repetitions=2", "--benchmark_format=json"]
    report = json.loads(ingot_cli("bench", *CALL, *flags).stdout)
    first, second, mean, *_ = rows = report["benchmarks"]
    suffixes = ["", "", "_mean", "_median", "_stddev", "_cv"]
    assert [x["name"] for x in rows] == [f"BM_both/process_time/real_time{x}" for x in suffixes]
    assert mean["real_time"] == pytest.approx((first["real_time"] + second["real_time"]) / 2)
    assert (first["time_unit"], second["repetition_index"]) == ("ms", 1)
    assert "\nBM_both/" in ingot_cli("bench", *CALL, "--benchmark_format=console").stdout


def test_time_unit(ingot_cli):
    report = ingot_cli("bench", *CALL, "--time_unit=ns", "--benchmark_format=json").stdout
    (row,) = json.loads(report)["benchmarks"]
    assert row["time_unit"] == "ns"
    assert row["real_time"] * row["items_per_second"] == pytest.approx(1e9)
    assert " us " in ingot_cli("bench", *CALL, "--time_unit", "us").stdout


def test_standard_input(ingot_cli):
    ingot_cli("compile", "-", "-o", "piped.vmfb", input=MODULE)
    with Path("piped.vmfb").open("rb") as module:
        assert ingot_cli("run", "--module=-", *CALL[1:], stdin=module).stdout == RESULTS
    assert ingot_cli("run", "--module", "-", *CALL[1:], input=MODULE).stdout == RESULTS
    for text, cause in ("", "<stdin>: the file is empty"), (MODULE[:-9], "<stdin>: line 5"):
        assert cause in ingot_cli("compile", "-", "-o", "bad.so", input=text, status=2).stderr
    Path("own.mlir").write_text(MODULE)
    with Path("own.mlir").open() as source:
        ingot_cli("compile", "-", "-o", "own.mlir", stdin=source, status=2)
    assert Path("own.mlir").read_text() == MODULE


@pytest.mark.parametrize(
    ("triple", "cpu", "target"),
    [
        ("x86_64", "generic", "x86-64-v2"),
        ("x86_64", "znver3", "x86-64-v3"),
        ("x86_64", "cascadelake", "x86-64-v4"),
        ("aarch64", "neoverse-n1", "aarch64"),
    ],
)
def test_cpus(ingot_cli, triple, cpu, target):
    flags = [f"--iree-llvmcpu-target-triple={triple}-linux-gnu", f"--iree-llvmcpu-target-cpu={cpu}"]
    ingot_cli("compile", "m.mlir", "--iree-hal-target-device=local", *flags, "-o", "n.vmfb")
    assert json.loads(ingot_cli("inspect", "n.vmfb", "--json").stdout)["target"] == target


def test_other_flags_of_a_compile(ingot_cli):
    def compile(*flags, status=0):
        return ingot_cli("compile", "m.mlir", "-o", "n.vmfb", *flags, status=status).stderr

    (notice,) = compile("--iree-opt-level=O3").splitlines()
    assert "--iree-opt-level" in notice
    rows = compile("--mlir-timing", "--mlir-timing-display=list").splitlines()[1:-1]
    seconds = [float(row.split()[1]) for row in rows]
    assert seconds == sorted(seconds, reverse=True) != []
    assert "pentium9" in compile("--iree-llvmcpu-target-cpu=pentium9", status=2)
    assert "rocm" in compile("--iree-hal-target-backends=rocm", status=2)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--iree-llvmcpu-target-triple=aarch64-none-linux-android29", "glibc"),
        ("--iree-llvmcpu-target-triple=x86_64-linux-musl --iree-llvmcpu-target-cpu=host", "glibc"),
        ("--iree-llvmcpu-target-triple=x86_64-linux-gnux32", "glibc"),
        ("--iree-llvmcpu-target-triple=aarch64_be-linux-gnu", "glibc"),
        ("--iree-llvmcpu-target-triple=x86_64-pc-windows --iree-hal-target-device=cuda", "glibc"),
        (
            "--iree-llvmcpu-target-triple=aarch64-linux-gnu --iree-llvmcpu-target-cpu=host",
            "name the",
        ),
        ("--iree-llvmcpu-target-cpu-features=-sse2", "needs sse2"),
        ("--iree-hal-target-device=cuda --iree-cuda-target=sm_60", "sm_80"),
        ("--iree-input-demote-f32-to-f16", "'input0'"),
        ("--iree-input-promote-f16-to-f32", "changes the model's types"),
        ("--iree-opt-import-parameters=weights.irpa", "not supported"),
    ],
)
def test_a_flag_that_changes_the_meaning_is_not_ignored(ingot_cli, flags, cause):
    assert cause in ingot_cli("compile", "m.mlir", "-o", "n.vmfb", *flags.split(), status=2).stderr
    assert not Path("n.vmfb").exists()


def test_a_change_of_types_that_shows_nowhere_is_a_notice(ingot_cli):
    flags = ["--iree-input-demote-i64-to-i32", "--iree-input-demote-f32-to-f16=false"]
    assert ingot_cli("compile", "m.mlir", "-o", "m.vmfb", *flags).stderr.count("ignored") == 2


@pytest.mark.parametrize(
    ("flags", "target"),
    [
        (
            ["--iree-llvmcpu-target-cpu=znver3", "--iree-llvmcpu-target-cpu-features=-fma"],
            "x86-64-v2",
        ),
        (["--target=llvm -mtriple=aarch64-linux-gnu -mattr=+neon,+dotprod"], "aarch64"),
        (["--target=llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"], "x86-64-v3"),
    ],
)
def test_features_and_tvms_triples(ingot_cli, flags, target):
    ingot_cli("compile", "m.mlir", *flags, "-o", "n.vmfb")
    assert json.loads(ingot_cli("inspect", "n.vmfb", "--json").stdout)["target"] == target
