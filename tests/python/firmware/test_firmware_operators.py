"""Kernels in Python, and operators in C and C++, on a board."""

import json
import re
import runpy
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
from checkout import ROOT
from firmware import flash_archive, run_on_board
from small_kernels import RAMP, Curve

pytestmark = pytest.mark.usefixtures("in_tmp_path")

LEAKY = ROOT / "examples/operators/leaky.c"
X = np.random.default_rng(0).uniform(-2, 2, (4, 16)).astype(np.float32)


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "my": 1]> {graph}')


KERNELS = """
import math

import ingot

Matrix = ingot.Buffer[("rows", "columns"), "float32"]


@ingot.kernel
def Swirl(x: Matrix, y: Matrix, gain: float = 0.3):
    rows, columns = x.shape
    for i in ingot.parallel(rows):
        total = 0.0
        for j in range(columns):
            assert x[i, j] < 100
            total += x[i, j] * x[i, j] * gain
        for j in range(columns):
            y[i, j] = x[i, j] * total + math.exp(x[i, j]) / math.sqrt(total)


@ingot.kernel
def SwirlBackward(x: Matrix, dy: Matrix, dx: Matrix):
    for i, j in ingot.grid(len(x), x.shape[1]):
        dx[i, j] = dy[i, j]
"""

# It has a function and a table that other files link to, headers in folders, a macro from a flag,
# attributes of each kind, and something to throw. Editors on Windows have saved it.
SOURCES = {
    "blend.cpp": """\ufeff#include <cmath>
#include <ingot/op.hpp>
#include <stddef.h> /* A comment that
                       goes on. */
#include <tools/curve.h>

namespace op = ingot::op;

float mix(float a, float b, float share) { return a * share + b * (1 - share); }

namespace own {
INGOT_OPERATOR(Blend)
    .input("x", {op::f32})
    .input("bias")
    .attribute("share", 0.3)
    .attribute("mode", std::string("plain"))
    .attribute("picks", std::vector<int64_t>{0})
    .attribute<int>("rounds")
    .output("y")
    .infer([](const op::Inference& inference) {
      op::Type type = inference.input(0);
      inference.require(type.shape.size() == 2, "x must be a matrix");
      type.shape[1] = inference.attribute<std::vector<int64_t>>("picks").size();
      inference.set_output(0, type);
    })
    .cpu([](const op::Call& call) {
      const auto picks = call.attribute<std::vector<int64_t>>("picks");
      const float *x = call.input(0).data<float>(), *bias = call.input(1).data<float>();
      float* y = call.output(0).data<float>();
      for (int64_t row = 0; row < call.input(0).dim(0); ++row) {
        for (const int64_t pick : picks) {
          float value = x[row * call.input(0).dim(-1) + pick];
          if (value > 100) throw std::runtime_error("too large: " + std::to_string(value));
          for (int i = 0; i < call.attribute<int>("rounds"); ++i)
            value = mix(curve(value), bias[0], call.attribute<float>("share"));
          *y++ = call.attribute<std::string>("mode") == "root" ? std::sqrt(std::abs(value)) : value;
        }
      }
    });
}
""".replace("\n", "\r\n"),
    "curve.c": """#include "include/tools/curve.h"
const float kTerms[2] = {0.7f, OFFSET};
float curve(float x) { return x * kTerms[0] + kTerms[1]; }""",
    "include/tools/curve.h": '#pragma once\n#include "../linkage.h"\nLINKAGE float curve(float x);',
    "include/linkage.h": """#ifdef __cplusplus
#define LINKAGE extern "C"
#else
#define LINKAGE
#endif
""",
}

BLENDING = """g (float[4, 16] x) => (float[4, 3] y) <float[1] bias = {0.1}> {
    leaky = my.Leaky<slope = 0.1>(x)
    y = my.Blend<mode = "root", picks = [15, 0, 7], rounds = 3>(leaky, bias)
}"""


@pytest.fixture(scope="module")
def blend(tmp_path_factory, ingot_cli):
    folder = tmp_path_factory.mktemp("it's a folder")
    for name, text in SOURCES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    flags = ["-I", "include", "--cflag=-DOFFSET=0.11f"]
    ingot_cli("op", "build", "blend.cpp", "curve.c", *flags, "-o", "blend.so", cwd=folder)
    return folder / "blend.so"


def same_bits(actual, expected):
    np.testing.assert_array_equal(actual.view(np.int32), np.asarray(expected).view(np.int32))


def test_a_python_kernel_from_the_command_line(ingot_cli):
    Path("kernels.py").write_text(KERNELS)
    onnx.save(parse("g (float[4, 16] x) => (float[4, 16] y) { y = my.Swirl(x) }"), "m.onnx")
    ingot_cli("compile", "m.onnx", "--ops", "kernels.py", "--target", "cortex-m4", "-o", "m.tar")
    project = flash_archive(ingot_cli, Path("m.tar"), "mps2_an386")
    np.savez("x.npz", x=X)
    ingot_cli("run", "m.onnx", "--ops", "kernels.py", "--inputs", "x.npz", "--outputs", "y.npz")
    same_bits(run_on_board(ingot_cli, project, {"x": X})[0], np.load("y.npz")["y"])
    error = ingot_cli("run", "--device=micro", project, "--input=4x16xf32=200", status=2).stderr
    assert "kernels.py:15: kernel 'Swirl'" in error
    ingot_cli("verify", "m.onnx", "--ops", "kernels.py", "--inputs", "x.npz")


@pytest.mark.parametrize(
    ("text", "message"),
    [("x = 1", "has no function with @ingot.kernel"), (KERNELS.replace("100", "[]"), "k.py:15")],
)
def test_a_bad_file_of_kernels(ingot_cli, text, message):
    Path("k.py").write_text(text)
    onnx.save(parse("g (float[4] x) => (float[4] y) { y = Relu(x) }"), "m.onnx")
    assert message in ingot_cli("compile", "m.onnx", "--ops=k.py", "-o", "m.so", status=2).stderr


def test_the_tables_of_a_kernel_stay_in_flash(ingot_cli):
    model = parse("g (float[5] x) => (float[4] y) { y = my.Curve(x) }")
    ingot.compile(model, target="cortex-m4", ops=[Curve]).export_library("m.tar")
    for variant in json.loads(ingot_cli("inspect", "m.tar", "--json").stdout)["variants"]:
        assert variant["arena_bytes"] < RAMP.nbytes // 8
        assert variant["weight_bytes"] >= RAMP.nbytes
    x, expected = np.float32([3.5, -1, 2000.25, 7, 0]), np.zeros(4, np.float32)
    Curve.__wrapped__(x, expected)
    project = flash_archive(ingot_cli, Path("m.tar"), "mps2_an386")
    same_bits(run_on_board(ingot_cli, project, {"x": x})[0], expected)


def test_what_pytorch_trained_with_is_on_the_board(ingot_cli):
    torch = pytest.importorskip("torch")
    Path("kernels.py").write_text(KERNELS)
    kernels = runpy.run_path("kernels.py")
    swirl = ingot.custom.autograd_function(kernels["Swirl"], kernels["SwirlBackward"])
    library = ingot.custom.build_and_load("leaky", [LEAKY])

    class Model(torch.nn.Module):
        def forward(self, x):
            return swirl.apply(ingot.custom.Leaky(x, slope=0.3))

    try:
        program = torch.export.export(Model(), (torch.from_numpy(X),))
        expected = Model()(torch.from_numpy(X)).numpy()
        ingot.compile(program, target="cortex-m4").export_library("m.tar")
    finally:
        ingot.custom.unload(library)
    project = flash_archive(ingot_cli, Path("m.tar"), "mps2_an386")
    same_bits(run_on_board(ingot_cli, project, {"x": X})[0], expected)


# The compiler for RISC-V has no C++ library.
@pytest.mark.parametrize(("target", "board"), [("cortex-m4", "mps2_an386"), ("rv32", "virt_rv32")])
def test_c_and_cpp_give_the_hosts_bits(ingot_cli, blend, target, board):
    onnx.save(parse(BLENDING), "m.onnx")
    ingot_cli(
        "compile", "m.onnx", "--ops", blend, "--ops", LEAKY, "--target", target, "-o", "m.tar"
    )
    project = flash_archive(ingot_cli, Path("m.tar"), board)
    expected = ingot.compile("m.onnx", ops=[blend, LEAKY])["main"](X)
    same_bits(run_on_board(ingot_cli, project, {"x": X})[0], expected)
    error = ingot_cli("run", "--device=micro", project, "--input=4x16xf32=200", status=2).stderr
    assert "node 'y' (Blend): the operator failed" in error


@pytest.mark.parametrize(("target", "board"), [("cortex-m4", "mps2_an386"), ("rv32", "virt_rv32")])
def test_floats_are_fused_as_on_the_host(ingot_cli, target, board):
    model = parse("""g (float[4, 16] x) => (float[4, 16] y, float[4, 16] z)
        <float gain = {1.37}, float bias = {0.11}> {
            product = Mul(x, gain)
            y = Add(product, bias)
            curve = Tanh(y)
            z = Exp(curve)
        }""")
    ingot.compile(model, target).export_library("m.tar")
    y, z = run_on_board(ingot_cli, flash_archive(ingot_cli, Path("m.tar"), board), {"x": X})
    same_bits(y, X * np.float32(1.37) + np.float32(0.11))
    same_bits(z, ingot.compile(model)["main"](X)[1])


def test_the_multiply_add_of_a_core_without_one_rounds_once():
    """Operands with few digits make ties, and those near 1 cancel."""
    Path("main.c").write_text("""
        #include <stdlib.h>
        #include <string.h>
        #undef __FP_FAST_FMAF
        #undef __ARM_FEATURE_FMA
        #include "firmware_floats.h"
        static float drawn(void) {
          uint32_t bits = (uint32_t)mrand48() & ~0u << lrand48() % 25;
          if (lrand48() % 2) bits = (bits & 0x807fffff) | (uint32_t)(110 + lrand48() % 34) << 23;
          bits |= lrand48() % 4 == 0;
          float x;
          return memcpy(&x, &bits, sizeof x), x;
        }
        int main(void) {
          for (int i = 0; i < 2000000; ++i) {
            const float a = drawn(), b = drawn(), c = i % 8 ? drawn() : -a * b;
            const float own = FMA_F32(a, b, c), right = fmaf(a, b, c);
            if (right == right ? memcmp(&own, &right, sizeof own) : own == own) return 1;
          }
        }""")
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/src/emit/c"]
    subprocess.run(["cc", *flags, "main.c", "-lm", "-o", "check"], check=True)
    subprocess.run(["./check"], check=True)


def test_two_models_share_operators(blend):
    for name in "one", "two":
        ingot.compile(parse(BLENDING), "micro", ops=[blend, LEAKY]).export_library(f"{name}.tar")
        with tarfile.open(f"{name}.tar") as tar:
            tar.extractall(name, filter="data")
    Path("main.c").write_text("""
        #include <stdio.h>
        #include "ingot_one.h"
        #include "ingot_two.h"
        int main(void) {
          static float x[INGOT_ONE_INPUT0_COUNT], y[2][INGOT_ONE_OUTPUT0_COUNT];
          return !fread(x, sizeof x, 1, stdin) || ingot_one_run(x, y[0]) ||
                 ingot_two_run(x, y[1]) || !fwrite(y, sizeof y, 1, stdout);
        }""")
    sources = [x for x in Path().glob("*/codegen/host/src/*") if x.suffix != ".h"]
    includes = [f"-I{name}/codegen/host/include" for name in ("one", "two")]
    # Nothing links the C++ library.
    flags = ["-O1", "-Wall", "-Wextra", "-Werror", "-fno-exceptions", *includes]
    subprocess.run(["cc", *flags, "main.c", *sources, "-lm", "-o", "both"], check=True)
    outputs = np.frombuffer(subprocess.check_output(["./both"], input=X.tobytes()), np.float32)
    expected = ingot.compile(parse(BLENDING), ops=[blend, LEAKY])["main"](X)
    same_bits(outputs.reshape(2, 4, 3), np.stack([expected, expected]))


def operator_with(kernel, before=""):
    Path("op.cpp").write_text(f"""#include <ingot/op.hpp>
        {before}
        INGOT_OPERATOR(Op).input("x").output("y").cpu([](const ingot::op::Call& call) {{
          const float* x = call.input(0).data<float>();
          float* y = call.output(0).data<float>();
          {kernel}
        }});""")
    return parse("g (float[4] x) => (float[4] y) { y = my.Op(x) }")


def test_limits_count_an_operator():
    model = operator_with(
        """static const char table[30000] = {1};
        static volatile char kept[5000];
        volatile char frame[2000];
        const int i = x[0];
        frame[i] = kept[i] = table[i];
        y[0] = frame[i + 1] + kept[i + 1];"""
    )
    executable = ingot.compile(model, "cortex-m4", ops=["op.cpp"])
    for limit, least in ("max_flash", 30000), ("max_ram", 7000):
        with pytest.raises(ingot.UserError, match="the model needs") as caught:
            executable.export_library("m.tar", **{limit: least})
        assert int(re.search(r"needs (\d+)", str(caught.value))[1]) < least + 1500
    assert not Path("m.tar").exists()


@pytest.mark.parametrize(
    ("kernel", "before", "cause"),
    [
        ("std::vector<float> copy(x, x + 4); y[0] = copy[x[1]];", "", "uses the heap"),
        ('y[0] = puts("hello");', "#include <stdio.h>", "needs 'puts'"),
        ("y[0] = first;", "#include <stdlib.h>\nint first = rand();", "with a constructor"),
        ("try { y[0] = 1; } catch (...) {}", "", "without exceptions"),
    ],
)
def test_an_operator_that_cannot_work_on_a_board(kernel, before, cause):
    executable = ingot.compile(operator_with(kernel, before), "cortex-m4", ops=["op.cpp"])
    with pytest.raises(ingot.UserError, match=f"operator 'Op' can't be in firmware: .*{cause}"):
        executable.export_library("m.tar")
    assert not Path("m.tar").exists()


def test_a_library_without_its_source(ingot_cli):
    shutil.copy(LEAKY, "leaky.c")
    ingot_cli("op", "build", "leaky.c", "-o", "leaky.so", "--target", "cortex-m4")
    assert b"slope * x" not in Path("leaky.so").read_bytes()
    onnx.save(parse("g (float[4] x) => (float[4] y) { y = my.Leaky(x) }"), "m.onnx")
    command = ["compile", "m.onnx", "--ops", "leaky.so", "--target", "cortex-m4", "-o", "m.tar"]
    Path("leaky.c").write_text(LEAKY.read_text().replace("x[i] > 0", "x[i] > 1"))
    assert "have changed since" in ingot_cli(*command, status=2).stderr
    Path("leaky.c").unlink()
    assert "leaky.c' is gone" in ingot_cli(*command, status=2).stderr
    subprocess.run(["objcopy", "--remove-section=.ingot.sources", "leaky.so"], check=True)
    assert "holds only machine code" in ingot_cli(*command, status=2).stderr


def test_an_avr_takes_a_float_attribute_and_no_cpp(ingot_cli):
    model = parse("g (float[4, 16] x) => (float[4, 16] y) { y = my.Leaky<slope = 0.1>(x) }")
    ingot.compile(model, "avr", ops=[LEAKY]).export_library("m.tar")
    [y] = run_on_board(ingot_cli, flash_archive(ingot_cli, Path("m.tar"), "mega2560"), {"x": X})
    same_bits(y, np.where(X > 0, X, np.float32(0.1) * X))
    executable = ingot.compile(operator_with("y[0] = x[0];"), "avr", ops=["op.cpp"])
    with pytest.raises(ingot.UserError, match="'Op' can't be in firmware: it is in C"):
        executable.export_library("cpp.tar")


WAVES = """
import math

import ingot


@ingot.kernel
def Waves(x: ingot.Buffer[("n",), "float32"], y: ingot.Buffer[("n",), "float32"]):
    total = x[0]
    for i in range(len(x)):
        total = math.sin(x[i]) + math.cos(total)
        y[i] = total
"""


@pytest.mark.parametrize(("target", "board"), [("cortex-m55", "mps3_an547"), ("rv32", "virt_rv32")])
def test_sines_have_the_hosts_bits(ingot_cli, target, board):
    Path("k.py").write_text(WAVES)
    ports = "(float[256] x) => (float[256] s, float[256] c, float[256] w)"
    onnx.save(parse(f"g {ports} {{ s = Sin(x) c = Cos(x) w = my.Waves(x) }}"), "m.onnx")
    x = (np.random.default_rng(0).uniform(-1, 1, 256) * np.geomspace(0.01, 12000, 256)).astype("f")
    ingot_cli("compile", "m.onnx", "--ops=k.py", "--target", target, "-o", "m.tar")
    outputs = run_on_board(ingot_cli, flash_archive(ingot_cli, Path("m.tar"), board), {"x": x})
    ingot_cli("run", "m.onnx", "--ops=k.py", "--inputs=project/inputs.npz", "--outputs=y.npz")
    for actual, expected in zip(outputs, np.load("y.npz").values(), strict=True):
        same_bits(actual, expected)
    np.testing.assert_allclose(outputs[0], np.sin(x.astype(float)), atol=3e-7)
