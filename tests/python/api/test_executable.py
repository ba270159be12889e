"""`build` and `Executable`, the same on both targets; and the C back end's source."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ingot
import small_models
from checkout import ROOT
from resources import assert_no_growth

pytestmark = pytest.mark.usefixtures("in_tmp_path")
each_target = pytest.mark.parametrize("target", ["llvm", "c"])

EXAMPLES = ROOT / "examples"
Ten = ingot.Buffer[(10,), "float32"]
A = np.arange(10, dtype=np.float32)


def kernels_with(factor):
    @ingot.module
    class Kernels:
        @ingot.kernel
        def add(a: Ten, b: Ten, c: Ten):
            for i in range(10):
                c[i] = a[i] + factor * b[i]

        @ingot.kernel
        def clear(a: Ten):
            for i in range(10):
                a[i] = 0

    return Kernels


def factor_of(function):
    c = ingot.tensor(np.zeros(10, np.float32))
    function(ingot.tensor(A), A, c)
    return c.numpy()[1] - 1


@each_target
def test_an_executable_wraps_what_was_built(target):
    built = ingot.build(kernels_with(1), target=ingot.Target(target))
    executable = ingot.Executable(built)
    assert executable.mod is built
    first = executable.jit()
    assert first is executable.jit()
    assert first.functions == ("add", "clear")
    second = executable.jit(force_recompile=True)
    assert second is not first
    assert second is executable.jit()
    del executable, built
    gc.collect()
    assert factor_of(first["add"]) == factor_of(second["add"]) == 1
    with pytest.raises(ingot.Error, match="'add', 'clear'"):
        first["subtract"]


def test_nothing_is_linked_before_it_is_needed(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    executable = ingot.compile(kernels_with(1), "c")
    with pytest.raises(ingot.Error, match="can't run 'no-such-compiler'"):
        executable["add"]
    monkeypatch.delenv("CC")
    assert factor_of(executable["add"]) == 1


@each_target
def test_an_exported_library_opens_in_another_process(target):
    path = Path('it\'s a "library".so')
    ingot.compile(kernels_with(2), target).export_library(path, workspace_dir="work space")
    assert {x.suffix for x in Path("work space").iterdir()} == {".c" if target == "c" else ".o"}
    program = """import sys, ingot, numpy
a = numpy.ones(10, 'f'); c = a * 0
ingot.load_module(sys.argv[1])['add'](a, a, c); print(c[0])"""
    assert subprocess.check_output([sys.executable, "-c", program, path]) == b"3.0\n"


@each_target
def test_exporting_over_a_loaded_library_gives_the_new_code(target):
    loaded = []
    for factor in 1, 2:
        ingot.compile(kernels_with(factor), target).export_library("kernels.so")
        loaded.append(ingot.load_module("kernels.so"))
    assert [factor_of(module["add"]) for module in loaded] == [1, 2]


@pytest.mark.parametrize(
    ("target", "rounds"),
    [("llvm", 1000), ("c", 20), pytest.param("c", 1000, marks=pytest.mark.full)],
)
def test_recompiling_leaks_nothing(target, rounds):
    executable = ingot.compile(kernels_with(1), target)
    assert_no_growth(lambda: factor_of(executable.jit(force_recompile=True)["add"]), rounds)


def test_bad_requests_are_refused():
    for action, cause in [
        (lambda: ingot.Target("gpu"), "unknown target 'gpu'"),
        (lambda: ingot.Target("c,host"), "takes no others"),
        (lambda: ingot.Executable("model.onnx"), "what ingot.build returned"),
        (lambda: ingot.compile([len]), "@ingot.kernel"),
        (lambda: ingot.compile([kernels_with(1), kernels_with(2)]), "two kernels are named"),
        (lambda: ingot.module(int), "no function with @ingot.kernel"),
        (lambda: ingot.compile(kernels_with(1)).export_library("add.c"), "only the target 'c'"),
        (lambda: ingot.compile(kernels_with(1)).export_library("add.wasm"), "WebAssembly"),
        (lambda: ingot.compile(kernels_with(1)).export_library("add.tar"), "firmware"),
        (lambda: ingot.tensor(A, device="micro"), "no 'micro' device"),
    ]:
        with pytest.raises(ingot.UserError, match=cause):
            action()
    assert os.listdir() == []


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_a_models_source_builds_alone_without_warnings(ingot_cli, compiler):
    ingot_cli("compile", EXAMPLES / "demo" / "digits.onnx", "--target", "c", "-o", "digits.c")
    ingot.compile(kernels_with(1), "c").export_library("kernels.c")
    flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I."]
    sources = ["digits.c", "kernels.c", EXAMPLES / "c" / "digits.c"]
    subprocess.run([compiler, *flags, *sources, "-lm", "-o", "digits"], check=True)
    assert subprocess.check_output("./digits") == b"This is a 7.\n"


@pytest.mark.parametrize("name", ['"); abort(); /*', "??/\\\n%s%n\u202e"])
def test_names_never_become_code_in_the_source(name):
    model = small_models.parse("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    module = ingot.compile(model, "c").jit()
    assert module.run({name: A})["y"].tolist() == (-A).tolist()
    with pytest.raises(ingot.Error, match=r"but is f64\[1\]"):
        module.run({name: np.ones(1)})
