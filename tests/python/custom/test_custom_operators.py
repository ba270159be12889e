"""Operators in C++ and CUDA: building, loading, calling, and linking them into models."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
import small_models
from checkout import ROOT
from ingot import custom
from resources import assert_no_growth

pytestmark = pytest.mark.usefixtures("in_tmp_path")
each_target = pytest.mark.parametrize("target", ["llvm", "c"])
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

EXAMPLES = ROOT / "examples" / "operators"
ODD_NAME = """it's "$(odd)", #1"""
X = np.float32([[1, -2, 3], [0.5, 0, -1]])

ASSORTED = r"""
#include <ingot/op.hpp>
namespace op = ingot::op;

INGOT_OPERATOR(Repeat).input("x", {op::f32}).attribute<int>("times").output("y")
    .infer([](const op::Inference& inference) {
      op::Type type = inference.input(0);
      inference.require_at_most(type.shape.at(0), 9, "at most 9 rows");
      type.shape[0] = type.shape[0] * inference.attribute<int>("times");
      inference.set_output(0, type);
    })
    .cpu([](const op::Call& call) {
      for (int64_t i = 0; i < call.output(0).size(); ++i)
        call.output(0).data<float>()[i] = call.input(0).data<float>()[i % call.input(0).size()];
    });

INGOT_OPERATOR(Describe).attribute("text", "abc").attribute("ints", std::vector<int64_t>{1, 2})
    .attribute("reals", std::vector<double>{}).output("sums")
    .infer([](const op::Inference& inference) { inference.set_output(0, {op::f64, {3}}); })
    .cpu([](const op::Call& call) {
      double* sums = call.output(0).data<double>();
      sums[0] = call.attribute<std::string>("text").size(), sums[1] = sums[2] = 0;
      for (auto x : call.attribute<std::vector<int64_t>>("ints")) sums[1] += x;
      for (auto x : call.attribute<std::vector<double>>("reals")) sums[2] += x;
    });

INGOT_OPERATOR(Picky).input("x").output("y").cpu([](const op::Call& call) {
  const float first = *call.input(0).data<float>();
  if (first < 0) throw std::runtime_error("it is negative");
  if (first == 0) throw 0;
  std::memcpy(call.output(0).bytes(), call.input(0).bytes(), 4 * call.input(0).size());
});
"""

CONSTANT = """
#include <ingot/op.hpp>
#include "value.h"
INGOT_OPERATOR(Fill).input("x").output("y").cpu([](const ingot::op::Call& call) {
  call.output(0).data<float>()[0] = VALUE + EXTRA;
});
"""
# Optimising takes most of a build's time.
QUICK = ["-O0"]


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators") / ODD_NAME
    folder.mkdir()
    (folder / f"{ODD_NAME}.cpp").write_text(ASSORTED)
    sources = {"smooth": EXAMPLES / "smooth_add.cpp", ODD_NAME: folder / f"{ODD_NAME}.cpp"}
    strict = [*QUICK, "-Wall", "-Wextra", "-Werror"]
    paths = [
        custom.build_and_load(name, [source], extra_cflags=strict, build_dir=folder)
        for name, source in sources.items()
    ]
    for path in paths:
        custom.unload(path)
    return paths


@pytest.fixture
def loaded(libraries):
    yield [custom.load(path) for path in libraries]
    for path in list(ingot._operators.loaded):
        custom.unload(path)


def smooth_add(x, y, smooth):
    return x + y + smooth * np.tanh(x + y)


def model_of(text):
    model = small_models.parse(text)
    model.opset_import.append(onnx.helper.make_opsetid("my", 1))
    return model


NETWORK = """g (float[n,3] x) => (float[3,m] y, double[3] sums) {
    a = Relu(x)
    b = my.SmoothAdd<smooth = 2.0>(a, x)
    c = my.Repeat<times = 2>(b)
    y = Transpose(c)
    sums = my.Describe<text = "", reals = [0.5, 2.0]>()
}"""


def network(x):
    return np.tile(smooth_add(np.maximum(x, 0), x, 2), (2, 1)).T


def test_loaded_operators_are_listed_and_called(loaded):
    assert custom.list_ops(loaded[0]) == ["SmoothAdd", "SmoothAddBackward"]
    assert custom.list_ops() == [*custom.list_ops(loaded[0]), "Repeat", "Describe", "Picky"]
    np.testing.assert_allclose(custom.SmoothAdd(X, X.T.copy().T), smooth_add(X, X, 0.5), rtol=1e-6)
    np.testing.assert_allclose(
        custom.SmoothAdd(np.float64(1), np.float64(2), smooth=3), smooth_add(1, 2, 3)
    )
    assert len(custom.SmoothAddBackward(X, X, X)) == 2
    assert custom.Describe().tolist() == [3, 3, 0]
    assert custom.Describe(text="é", ints=(), reals=np.float32([1, 2])).tolist() == [2, 0, 3]
    out = np.empty((4, 3), np.float32)
    assert custom.Repeat(X, times=2, out=out) is out
    np.testing.assert_array_equal(out, np.tile(X, (2, 1)))

    custom.unload(loaded[0])
    assert not hasattr(custom, "SmoothAdd")
    assert "SmoothAdd" not in custom.list_ops()
    with pytest.raises(ingot.Error, match="is not loaded"):
        custom.unload(loaded[0])


@pytest.mark.usefixtures("loaded")
def test_a_bad_call_is_refused():
    for action, cause in [
        (lambda: custom.SmoothAdd(X), r"'SmoothAdd': it takes the inputs \(x, y\), but got 1"),
        (lambda: custom.SmoothAdd(X, X[0]), r"f32\[2,3\], f32\[3\]: .* one type and one shape"),
        (lambda: custom.SmoothAdd(X, X.T), "one type and one shape"),
        (lambda: custom.SmoothAdd(X > 0, X > 0), "input 'x' must be f32 or f64, but is i1"),
        (lambda: custom.SmoothAdd(X, X, smoth=1), "no attribute 'smoth'; it has: 'smooth'"),
        (lambda: custom.SmoothAdd(X, X, smooth="1"), "attribute 'smooth'.* not a real number"),
        (lambda: custom.Repeat(X), "the attribute 'times' is missing"),
        (lambda: custom.Repeat(X, times=1.5), "not an integer"),
        (lambda: custom.Repeat(X, times=-1), "negative size"),
        (lambda: custom.Repeat(X[0, 0], times=1), "'Repeat': with the inputs f32"),
        (lambda: custom.Describe(ints=3), "must be a list"),
        (lambda: custom.Picky(-X), "operator 'Picky': it is negative"),
        (lambda: custom.Picky(0 * X), "not a std::exception"),
        (lambda: custom.Picky(np.int8(X)), "read as a type that it doesn't have"),
        (lambda: custom.Picky(X, out=np.broadcast_to(X + 0, X.shape)), "'y'.* read-only"),
        (lambda: custom.Picky(X, out=np.empty(X.shape)), r"must be f32\[2,3\], but is f64"),
        (lambda: custom.Picky(X, out=X), "overlaps"),
    ]:
        with pytest.raises(ingot.UserError, match=cause):
            action()
    np.testing.assert_array_equal(custom.Picky(X), X)


@each_target
def test_a_model_outlives_the_libraries_that_it_was_compiled_with(loaded, target):
    executable = ingot.compile(model_of(NETWORK), target)
    for path in loaded:
        custom.unload(path)
    for x in X, X[:1]:
        y, sums = executable["main"](x)
        np.testing.assert_allclose(y, network(x), rtol=1e-6)
        assert sums.tolist() == [0, 3, 2.5]
    with pytest.raises(ingot.Error, match=r"\(Repeat\): at most 9 rows \(n=10\)"):
        executable["main"](np.ones((10, 3), np.float32))


CALL_BOTH = r"""
#include <stdio.h>
#include "first.h"
#include "second.h"

int main(void) {
  const IngotArtifact* models[] = {ingot_first(), ingot_second()};
  for (int i = 0; i < 4; ++i) {
    float value = i % 2 ? -1 : 1;
    int64_t size = 1;
    IngotTensor x = {&value, {INGOT_CPU, 0}, 1, {INGOT_FLOAT, 32, 1}, &size, NULL, 0}, y = {0};
    IngotContext* context;
    if (models[i / 2]->create_context(NULL, &context)) return 1;
    puts(models[i / 2]->call(context, 0, &x, 1, &y, 1) ? models[i / 2]->last_error(context) : "ok");
  }
}
"""


@pytest.mark.usefixtures("loaded")
def test_static_libraries_each_hold_an_operator_that_throws():
    text = """<ir_version: 10, opset_import: ["my": 1]>
        g (float[1] x) => (float[1] y) { y = my.Picky(x) }"""
    executable = ingot.compile(onnx.parser.parse_model(text))
    for name in ("first.a", "second.a"):
        executable.export_library(name)
    Path("both.c").write_text(CALL_BOTH)
    subprocess.run(["cc", "both.c", "first.a", "second.a", "-lstdc++", "-o", "both"], check=True)
    lines = subprocess.check_output("./both", text=True).splitlines()
    assert [line.split(": ")[-1] for line in lines] == ["ok", "it is negative"] * 2


@pytest.mark.usefixtures("loaded")
def test_a_file_of_c_cannot_hold_an_operator(tmp_path):
    with pytest.raises(ingot.UserError, match="a file of C can't hold"):
        ingot.compile(model_of(NETWORK), "c").export_library(tmp_path / "net.c")
    assert not [*tmp_path.glob("net.*")]


@each_target
@pytest.mark.usefixtures("loaded")
def test_an_exception_in_a_model_names_the_node(target):
    model = model_of("g (float[2,3] x) => (float[2,3] y) { [check] y = my.Picky(x) }")
    function = ingot.compile(model, target)["main"]
    with pytest.raises(ingot.UserError, match=r"node 'check' \(Picky\): it is negative"):
        function(-X)
    np.testing.assert_array_equal(function(X), X)


@pytest.mark.usefixtures("loaded")
@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("my.SmoothAdd<smoth = 1.0>(x, x)", "'smoth'"),
        ('my.SmoothAdd<smooth = "1">(x, x)', "'smooth'"),
        ("my.SmoothAdd(x)", r"\(SmoothAdd\): it takes the inputs"),
        ("my.Other(x)", "--ops:\n  my.Other: 1 node"),
    ],
)
def test_a_node_that_does_not_fit_is_refused(node, cause):
    with pytest.raises(ingot.UserError, match=cause):
        ingot.compile(model_of(f"g (float[2] x) => (float[2] y) {{ y = {node} }}"))


@pytest.mark.usefixtures("loaded")
def test_a_session_sees_the_loaded_operators():
    y, _ = ingot.InferenceSession(model_of(NETWORK)).run(None, {"x": X})
    np.testing.assert_allclose(y, network(X), rtol=1e-6)


@ingot.kernel
def RowSums(
    x: ingot.Buffer[("n", "m"), "float32"], sums: ingot.Buffer["n", "float32"], scale: float = 1
):
    for i in ingot.parallel(len(x)):
        for j in range(x.shape[1]):
            sums[i] += scale * x[i, j]


@each_target
def test_a_python_kernel_stands_as_an_operator(target):
    model = model_of("""g (float[a,b] x) => (float[b] y, float[a] z) {
        t = Transpose(x)
        sums = my.RowSums<scale = 2.0>(t)
        y = Neg(sums)
        z = my.RowSums(x)
    }""")
    function = ingot.compile(model, target, ops=[RowSums])["main"]
    for x in X, X.T, X:
        y, z = function(x)
        assert (y.tolist(), z.tolist()) == ((-2 * x.sum(0)).tolist(), x.sum(1).tolist())
    with pytest.raises(ingot.UserError, match=r"'x' must have the shape \[n,m\], but is f32\[2\]"):
        ingot.compile(model_of("g (float[2] x) => (float[2] y) { y = my.RowSums(x) }"), ops=RowSums)


def test_the_shell_builds_lists_and_links(ingot_cli, libraries):
    ingot_cli("op", "build", EXAMPLES / "smooth_add.cpp", "-o", "smooth.so", "--cflag=-O0")
    listing = ingot_cli("op", "list", "smooth.so").stdout.splitlines()
    assert listing[0] == "SmoothAdd(x: f32|f64, y, smooth=0.5) -> (sum) on cpu"
    onnx.save(model_of(NETWORK), "model.onnx")
    flags = ["--ops", "smooth.so", "--ops", libraries[1]]
    ingot_cli("compile", "model.onnx", "-o", "model.so", *flags)
    ingot_cli("verify", "model.onnx", "--fill-mode=random", *flags)
    twice = ingot_cli("compile", "model.onnx", "-o", "other.so", *flags, *flags[:2], status=2)
    assert "two operators are named 'SmoothAdd'" in twice.stderr

    Path("smooth.so").unlink()
    assert (
        "the C library, libgcc_s.so.1, libstdc++.so.6\n" in ingot_cli("inspect", "model.so").stdout
    )
    ingot_cli("run", "model.so", "--input=1x3xf32=1 -2 3", "--outputs=out.npz")
    np.testing.assert_allclose(np.load("out.npz")["y"], network(X[:1]), rtol=1e-6)


def test_a_build_is_repeated_only_after_a_change(capfd):
    Path("fill.cpp").write_text(CONSTANT)
    Path(ODD_NAME).mkdir()

    def build(value, extra):
        Path(ODD_NAME, "value.h").write_text(f"#define VALUE {value}\n")
        flags = [*QUICK, f"-DEXTRA={extra}"]
        path = custom.build_and_load("fill", "fill.cpp", [ODD_NAME], flags, verbose=True)
        return path, custom.Fill(np.float32(0)), "fill.cpp" in capfd.readouterr().err

    path, *first = build(1, 0)
    assert first == [1, True]
    assert build(1, 0) == (path, 1, False)
    assert build(2, 0) == (path, 2, True)
    assert build(2, 10) == (path, 12, True)
    with pytest.raises(ingot.UserError, match=r"fill.cpp:5.*oops|oops(?s:.*)fill.cpp:5"):
        build("oops", 0)
    assert custom.Fill(np.float32(0)) == 12
    custom.unload(path)


def test_two_processes_build_at_once():
    program = """import sys, ingot
ingot.custom.build_and_load('smooth', [sys.argv[1]], None, ['-O0'], build_dir='build', verbose=True)
print(ingot.custom.list_ops()[0])"""
    command = [sys.executable, "-c", program, EXAMPLES / "smooth_add.cpp"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    results = [x.communicate() for x in [subprocess.Popen(command, **pipes) for _ in range(2)]]
    assert [out for out, _ in results] == ["SmoothAdd\n"] * 2
    assert sorted(bool(log) for _, log in results) == [False, True]


def test_a_bad_library_is_refused(loaded):
    def build(text, *flags):
        Path("bad.cpp").write_text(text)
        return custom.build_and_load("bad", ["bad.cpp"], extra_cflags=[*QUICK, *flags])

    Path("cut.so").write_bytes(Path(loaded[0]).read_bytes()[:9000])
    shutil.copy(loaded[0], "copy.so")
    names = custom.list_ops()
    for action, cause in [
        (lambda: custom.load("copy.so"), "the name 'SmoothAdd' is taken by .*smooth.so"),
        (lambda: custom.load("cut.so"), "damaged"),
        (lambda: custom.load("missing.so"), "missing.so: can't read it"),
        (lambda: build("int unrelated;"), "holds no operators"),
        (lambda: build("#include <ingot/op.hpp>"), "holds no operators"),
        (lambda: build(ASSORTED, "-DINGOT_OP_ABI_VERSION=2"), "built for version 2"),
        (lambda: custom.build_and_load("../bad", ["bad.cpp"]), "can't be the name"),
        (lambda: custom.build_and_load("bad", ["missing.cpp"]), "missing.cpp"),
        (lambda: custom.build_and_load("bad", ["cut.so"]), "is not a .cpp"),
    ]:
        with pytest.raises(ingot.UserError, match=cause):
            action()
    assert custom.list_ops() == names


def test_loading_and_unloading_leak_nothing(libraries):
    def load_call_and_unload():
        custom.load(libraries[0])
        custom.SmoothAdd(X, X)
        custom.unload(libraries[0])

    assert_no_growth(load_call_and_unload, 1000)


@pytest.mark.usefixtures("loaded")
def test_an_artifact_with_operators_unloads_cleanly():
    ingot.compile(model_of(NETWORK)).export_library("model.so")
    assert_no_growth(lambda: ingot.load_module("model.so")["main"](X), 1000)


def test_an_exit_handler_does_not_outlive_its_artifact(ingot_cli):
    Path("op.cpp").write_text("""#include <cstdio>
        #include <ingot/op.hpp>
        INGOT_OPERATOR(Leave).input("x").output("y").cpu([](const ingot::op::Call&) {
          std::atexit([] { std::puts("left"); });
        });""")
    library = custom.build_and_load("leave", ["op.cpp"], extra_cflags=QUICK, build_dir=".")
    custom.unload(library)
    onnx.save(model_of("g (float[1] x) => (float[1] y) { y = my.Leave(x) }"), "model.onnx")
    assert "left" in ingot_cli("run", "model.onnx", "--ops", library, "--input=1xf32=0").stdout


@pytest.mark.usefixtures("loaded")
def test_on_a_gpu_an_operator_without_a_kernel_there_runs_on_the_host():
    with pytest.warns(UserWarning, match="no kernel for the GPU, so it runs on the host"):
        on_gpu = ingot.compile(model_of(NETWORK), "opencl")["main"]
    for _ in range(2):
        for ours, on_cpu in zip(
            on_gpu(X), ingot.compile(model_of(NETWORK))["main"](X), strict=True
        ):
            np.testing.assert_allclose(ours, on_cpu, rtol=1e-6)


@pytest.fixture(scope="module")
def cuda_library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda") / ODD_NAME
    folder.mkdir()
    source = folder / f"{ODD_NAME}.cu"
    # This operator has no kernel for the CPU.
    staged = """INGOT_OPERATOR(OnlyOnGpu).input("a").input("b").attribute("scale", 1.0)
        .output("c").cuda(forward<true>);"""
    source.write_text((EXAMPLES / "scaled_matmul.cu").read_text() + staged)
    path = custom.build_and_load("matmul", [source], [folder], build_dir=folder)
    custom.unload(path)
    return path


@needs_nvcc
@pytest.mark.usefixtures("loaded")
def test_the_cuda_example_builds_loads_and_links(cuda_library):
    custom.load(cuda_library)
    assert custom.ScaledMatmul.devices == ("cpu", "cuda")
    np.testing.assert_allclose(custom.ScaledMatmul(X, X.T, scale=2), 2 * X @ X.T)
    model = model_of(
        "g (float[2,3] a, float[3,2] b) => (float[2,2] c) { c = my.ScaledMatmul(a, b) }"
    )
    np.testing.assert_allclose(ingot.compile(model)["main"](X, X.T), X @ X.T)


@needs_nvcc
@pytest.mark.usefixtures("loaded")
def test_a_cuda_kernel_runs_on_a_gpu_or_says_why_not(cuda_library):
    custom.load(cuda_library)
    square = X[:, :2]
    if Path("/dev/nvidiactl").exists():
        np.testing.assert_allclose(custom.OnlyOnGpu(square, square, scale=2), 2 * square @ square)
    else:
        with pytest.raises(ingot.UserError, match="'OnlyOnGpu': CUDA: "):
            custom.OnlyOnGpu(square, square)
