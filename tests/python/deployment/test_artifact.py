"""Artifacts as C programs see them: the library, its header, and nothing else."""

import os
import re
import shutil
import subprocess

import onnx
import pytest
from onnx import TensorProto, helper

import small_models
from checkout import ROOT

EXAMPLES = ROOT / "examples"
DIGITS = EXAMPLES / "demo" / "digits.onnx"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
ARM_CC = ["clang-22", "--target=aarch64-linux-gnu", "-fuse-ld=lld"]
ARM_QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]

TWO_MODELS = r"""
#include <stdio.h>
#include "negate.h"
#include "rectify.h"

enum { kCount = 1 << 20 };
static float x[kCount];
static IngotPool* pool;
static int shared_runs;

static void count_run(IngotPool* self, IngotTask task, void* closure, int64_t count) {
  (void)self;
  ++shared_runs;
  pool->run(pool, task, closure, count);
}

int main(void) {
  const IngotArtifact* models[] = {ingot_negate(), ingot_rectify()};
  if (models[0]->create_pool(2, &pool)) return 1;
  IngotPool counting = {sizeof counting, 2, count_run, NULL};
  const IngotContextOptions options = {.struct_size = sizeof options, .pool = &counting};
  for (int i = 0; i < kCount; ++i) x[i] = i % 2 ? 3 : -2;
  int64_t shape[] = {kCount};
  IngotTensor tensors[3] = {{x, {INGOT_CPU, 0}, 1, {INGOT_FLOAT, 32, 1}, shape, NULL, 0}};
  IngotContext* contexts[2];
  for (int m = 0; m < 2; ++m) {
    shared_runs = 0;
    if (models[m]->create_context(&options, &contexts[m])) return 2;
    if (models[m]->call(contexts[m], 0, &tensors[m], 1, &tensors[m + 1], 1)) return 3;
    double sum = 0;
    for (int i = 0; i < kCount; ++i) sum += ((float*)tensors[m + 1].data)[i];
    printf("mean %g, shared %d\n", sum / kCount, shared_runs > 0);
  }
  for (int m = 0; m < 2; ++m) models[m]->destroy_context(contexts[m]);
  pool->destroy(pool);
  return 0;
}
"""


def run(*command, cwd=None, status=0):
    result = subprocess.run(
        command, cwd=cwd, capture_output=True, text=True, check=False, timeout=120
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


@pytest.fixture
def compile_operator(ingot_cli, tmp_path):
    """Makes the library and STEM.h of one elementwise operator."""

    def compile_it(stem, operator, x="x", y="y", size="n", suffix=".so"):
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, [size])] for name in (x, y)
        )
        graph = helper.make_graph([helper.make_node(operator, [x], [y])], stem, inputs, outputs)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(model, tmp_path / f"{stem}.onnx")
        ingot_cli("compile", f"{stem}.onnx", "-o", stem + suffix, cwd=tmp_path)

    return compile_it


@pytest.fixture
def build_example(ingot_cli, tmp_path):
    """Builds examples/c/digits.c as its first lines say."""

    def build(*flags):
        ingot_cli("compile", DIGITS, "-o", "digits.so", *flags, cwd=tmp_path)
        source = EXAMPLES / "c" / "digits.c"
        run("cc", *STRICT, source, "-I.", "./digits.so", "-o", "digits", cwd=tmp_path)

    return build


def test_the_example_reads_a_seven(build_example, tmp_path):
    build_example()
    assert run("./digits", cwd=tmp_path).stdout == "This is a 7.\n"


def test_two_artifacts_link_into_one_program_and_share_a_pool(compile_operator, tmp_path):
    compile_operator("negate", "Neg")
    compile_operator("rectify", "Relu")
    (tmp_path / "both.c").write_text(TWO_MODELS)
    run("cc", *STRICT, "both.c", "./negate.so", "./rectify.so", "-o", "both", cwd=tmp_path)
    assert run("./both", cwd=tmp_path).stdout == "mean -0.5, shared 1\nmean 1, shared 1\n"


@pytest.mark.parametrize(
    "linker", ["cc", "cc -static", "musl-gcc -static", "clang-22 -fuse-ld=lld -Wl,--gc-sections"]
)
def test_a_static_library_and_an_object_link_into_one_program(compile_operator, tmp_path, linker):
    compile_operator("negate", "Neg", suffix=".a")
    compile_operator("rectify", "Relu", suffix=".o")
    (tmp_path / "both.c").write_text(TWO_MODELS)
    flags = [*STRICT, "-Wl,--fatal-warnings", "-o", "both"]
    run(*linker.split(), "both.c", "negate.a", "rectify.o", *flags, cwd=tmp_path)
    assert run("./both", cwd=tmp_path).stdout == "mean -0.5, shared 1\nmean 1, shared 1\n"


def test_a_static_program_needs_no_other_file(ingot_cli, tmp_path):
    ingot_cli("compile", DIGITS, "-o", "digits.a", "--target=x86-64-v2,x86-64-v3", cwd=tmp_path)
    (tmp_path / "root").mkdir()
    source = EXAMPLES / "c" / "digits.c"
    run("musl-gcc", "-static", source, "-I.", "digits.a", "-o", "root/digits", cwd=tmp_path)
    as_root = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
    chroot = shutil.which("chroot", path="/usr/sbin:/usr/bin")
    assert run(*as_root, chroot, tmp_path / "root", "/digits").stdout == "This is a 7.\n"


def test_a_static_library_for_arm_runs_there(ingot_cli, tmp_path):
    ingot_cli("compile", DIGITS, "-o", "digits.a", "--target=aarch64", cwd=tmp_path)
    source = EXAMPLES / "c" / "digits.c"
    run(*ARM_CC, "-static", source, "-I.", "digits.a", "-lm", "-o", "digits", cwd=tmp_path)
    assert run("qemu-aarch64", "./digits", cwd=tmp_path).stdout == "This is a 7.\n"


@pytest.mark.full
def test_the_rust_example_reads_a_seven(cli_path, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(cli_path.parent), prepend=os.pathsep)
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path))
    assert run("cargo", "run", "--offline", cwd=EXAMPLES / "rust").stdout == "This is a 7.\n"


def test_an_artifact_needs_only_the_c_library_and_exports_one_symbol(ingot_cli, tmp_path):
    library = tmp_path / "digits.so"
    ingot_cli("compile", DIGITS, "-o", library)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", library).stdout)
    assert set(needed) == {"libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2"}
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
    assert exported.stdout.split() == ["ingot_digits"]


@pytest.mark.parametrize(
    "name", ["*/ #error out /*", "*\\\n/ oops", "*??/\n/ oops", "\r\n#error x", '"%s{0}\u202e\\']
)
def test_names_never_become_code_in_the_header(compile_operator, tmp_path, name):
    compile_operator("odd", "Relu", x=name, y=name + name, size=name)
    (tmp_path / "use.c").write_text(
        '#include "odd.h"\n#include "odd.h"\nint main(void) { return !ingot_odd(); }\n'
    )
    for compiler in (["cc", "-std=c99"], ["clang++-22", "-xc++", "-std=c++11"]):
        run(*compiler, *STRICT, "use.c", "-xnone", "./odd.so", "-o", "use", cwd=tmp_path)
        run("./use", cwd=tmp_path)


@pytest.mark.parametrize(("target", "feature"), [("x86-64-v3", "avx2"), ("x86-64-v4", "avx512f")])
def test_an_older_cpu_gets_a_clear_error(build_example, tmp_path, target, feature):
    build_example("--target", target)
    result = run("qemu-x86_64", "-cpu", "Nehalem", "./digits", cwd=tmp_path, status=1)
    assert feature in result.stderr
    assert "recompile it with --target x86-64-v2" in result.stderr


def test_the_target_that_the_error_suggests_runs_there(build_example, tmp_path):
    build_example("--target", "x86-64-v2")
    result = run("qemu-x86_64", "-cpu", "Nehalem", "./digits", cwd=tmp_path)
    assert result.stdout == "This is a 7.\n"


SAY_TARGET = r"""
#include <stdio.h>
#include <string.h>
#include "digits.h"

int main(void) { return !printf("%.9s", strstr(ingot_digits()->description, "\"target\":") + 10); }
"""


def test_an_artifact_for_several_targets_picks_the_best(build_example, ingot_cli, tmp_path):
    build_example("--target", "x86-64-v2,x86-64-v4, x86-64-v3,x86-64-v2")
    (tmp_path / "say.c").write_text(SAY_TARGET)
    run("cc", "say.c", "./digits.so", "-o", "say", cwd=tmp_path)
    for cpu, target in {"Nehalem": "x86-64-v2", "Haswell": "x86-64-v3"}.items():
        assert run("qemu-x86_64", "-cpu", cpu, "./say", cwd=tmp_path).stdout == target
        assert run("qemu-x86_64", "-cpu", cpu, "./digits", cwd=tmp_path).stdout == "This is a 7.\n"
    assert run("./digits", cwd=tmp_path).stdout == "This is a 7.\n"
    assert (
        "x86-64-v4, x86-64-v3, x86-64-v2\n" in ingot_cli("inspect", tmp_path / "digits.so").stdout
    )


@pytest.mark.parametrize(
    ("targets", "cause"),
    [("x86-64-v3,aarch64", "two architectures"), ("x86-64-v3,v4", "unknown target 'v4'")],
)
def test_a_bad_list_of_targets_is_refused(ingot_cli, tmp_path, targets, cause):
    flags = ["-o", tmp_path / "digits.so", "--target", targets]
    assert cause in ingot_cli("compile", DIGITS, *flags, status=2).stderr


def test_the_example_runs_on_an_emulated_arm_cpu_without_dot_products(ingot_cli, tmp_path):
    ingot_cli("compile", DIGITS, "-o", "digits.so", "--target=aarch64", cwd=tmp_path)
    source = EXAMPLES / "c" / "digits.c"
    run(*ARM_CC, *STRICT, source, "-I.", "./digits.so", "-o", "digits", cwd=tmp_path)
    assert run(*ARM_QEMU, "-cpu", "cortex-a53", "./digits", cwd=tmp_path).stdout == "This is a 7.\n"
    refusal = ingot_cli("run", "digits.so", "--fill-mode=ones", cwd=tmp_path, status=2).stderr
    assert "another architecture (aarch64)" in refusal


CREATE_CONTEXT = r"""
#include <stdio.h>
#include "bytes.h"

int main(void) {
  IngotContext* context;
  const IngotArtifact* model = ingot_bytes();
  return puts(model->create_context(NULL, &context) ? model->last_error(NULL) : "") < 0;
}
"""


def test_only_products_of_bytes_need_arms_dot_product(ingot_cli, tmp_path):
    text = "g (int8[8,8] a, int8[8,8] b) => (int32[8,8] y) { y = MatMulInteger(a, b) }"
    onnx.save(small_models.parse(text), tmp_path / "bytes.onnx")
    (tmp_path / "use.c").write_text(CREATE_CONTEXT)

    def complaint(target, cpu):
        ingot_cli("compile", "bytes.onnx", "-o", "bytes.so", "--target", target, cwd=tmp_path)
        run(*ARM_CC, "use.c", "./bytes.so", "-o", "use", cwd=tmp_path)
        return run(*ARM_QEMU, "-cpu", cpu, "./use", cwd=tmp_path).stdout.strip()

    assert complaint("aarch64", "max") == ""
    assert "sdot" in run("llvm-objdump-22", "-d", tmp_path / "bytes.so").stdout
    assert complaint("aarch64", "cortex-a53").endswith(
        "(dotprod); recompile it with --target aarch64-nodot"
    )
    assert complaint("aarch64,aarch64-nodot", "cortex-a53") == ""
