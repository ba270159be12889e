"""The model as a library for CMake, Arduino and PlatformIO."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import onnx
import pytest

import ingot
from checkout import ROOT

pytestmark = pytest.mark.usefixtures("in_tmp_path")

LAYOUTS = ["cmake", "arduino", "platformio"]
GUIDE = (ROOT / "docs/boards.md").read_text()
MAIN = r"""
#include <ingot_dense.h>
#include <stdio.h>
int main(void) {
  int8_t x[] = {3, 3, 3, 43}, y[INGOT_DENSE_OUTPUT0_COUNT];
  int fault = ingot_dense_run(x, y);
  printf("%d %d %d", y[0], y[1], y[2]);
  return fault;
}
"""
OPERATORS_MAIN = r"""
#include <ingot_dense.h>
#include <stdio.h>
int main(void) {
  float x[] = {-8, 3}, y[2];
  int fault = ingot_dense_run(x, y);
  printf("%g %g", y[0], y[1]);
  return fault;
}
"""
PLUS_ONE = """#include <ingot/op.hpp>
INGOT_OPERATOR(PlusOne).input("x").output("y").cpu([](const ingot::op::Call& call) {
  for (int i = 0; i < 2; ++i) call.output(0).data<float>()[i] = call.input(0).data<float>()[i] + 1;
});
"""
QUARTER = """#include <ingot/op_abi.h>
static const IngotDType kFloat = {INGOT_FLOAT, 32, 1};
static const IngotOpPort kX = {"x", 1, &kFloat}, kY = {"y", 1, &kFloat};
static const IngotOpInfo kQuarter = {"Quarter", 1, 0, 1, &kX, 0, &kY, 1 << INGOT_CPU};
static int32_t infer(const char* name, const IngotOpSizes* sizes, const IngotOpType* inputs,
                     const IngotTensor* attributes, IngotOpType* outputs, char* error) {
  outputs[0] = inputs[0];
  return 0;
}
static int32_t run(const char* name, const IngotTensor* tensors, void* stream, char* error) {
  for (int i = 0; i < 2; ++i) ((float*)tensors[1].data)[i] = ((float*)tensors[0].data)[i] / 4;
  return 0;
}
const IngotOpLibrary* ingot_operators(void) {
  static const IngotOpInfo* const all[] = {&kQuarter};
  static const IngotOpLibrary library = {sizeof library, INGOT_OP_ABI_VERSION, 1, all, infer, run};
  return &library;
}
"""


def onnx_model(nodes):
    start = '<ir_version: 10, opset_import: ["": 21, "my": 1]> g (float[2] x) => (float[2] y)'
    onnx.save(onnx.parser.parse_model(f"{start} {{ {nodes} }}"), "m.onnx")
    Path("quarter.c").write_text(QUARTER)
    return "m.onnx --ops quarter.c"


def unpacked(run, layout, target, folder=".", model="model.tflite"):
    run(f"compile {model} --target {target} --output-format {layout} -o dense.zip")
    with zipfile.ZipFile("dense.zip") as archive:
        assert {x.split("/")[0] for x in archive.namelist()} == {"ingot_dense"}
        archive.extractall(folder)
    return Path(folder, "ingot_dense")


def build_with_cmake(*flags, languages="C", main=MAIN):
    (lines,) = re.findall(r"^```cmake\n(.*?)^```", GUIDE, re.M | re.S)
    start = f"cmake_minimum_required(VERSION 3.20)\nproject(own {languages})\n"
    start += "add_executable(firmware main.c)\n"
    Path("CMakeLists.txt").write_text(start + lines.replace("speech", "dense"))
    Path("main.c").write_text(main)
    subprocess.run(["cmake", "-GNinja", "-S.", "-Bbuild", *flags], check=True)
    subprocess.run(["cmake", "--build", "build"], check=True)


def test_cmake_builds_operators_in_c_and_cpp(run, capfd):
    Path("plus.cpp").write_text(PLUS_ONE)
    model = onnx_model("z = my.Quarter(x) y = my.PlusOne(z)") + " --ops plus.cpp"
    unpacked(run, "cmake", "cortex-m4", model=model)
    with pytest.raises(subprocess.CalledProcessError):
        build_with_cmake(main=OPERATORS_MAIN)
    assert "Add CXX" in capfd.readouterr().err
    build_with_cmake(languages="C CXX", main=OPERATORS_MAIN)
    assert subprocess.check_output(["build/firmware"]) == b"-1 1.75"
    library = unpacked(run, "platformio", "cortex-m4", "lib", model)
    assert "-std=gnu++17" in json.loads((library / "library.json").read_text())["build"]["flags"]


def test_cmake_builds_it_with_the_projects_cross_compiler(run):
    unpacked(run, "cmake", "cortex-m4")
    build_with_cmake(
        "-DCMAKE_SYSTEM_NAME=Generic",
        "-DCMAKE_C_COMPILER=arm-none-eabi-gcc",
        "-DCMAKE_C_FLAGS=-mcpu=cortex-m4 --specs=nosys.specs",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
    )
    listing = ["arm-none-eabi-objdump", "-d", "build/ingot_dense/libingot_dense.a"]
    assert "smlad" in subprocess.check_output(listing, text=True)
    commands = json.loads(Path("build/compile_commands.json").read_text())
    assert all(("-O2" in x["command"]) != x["file"].endswith("main.c") for x in commands)


def test_arduinos_builder_runs_its_example(run):
    model = onnx_model("b = Constant<value_floats = [-8.0, 3.0]>() z = Add(x, b) y = my.Quarter(z)")
    library = unpacked(run, "arduino", "avr", "libraries", model)
    fields = dict(x.split("=") for x in (library / "library.properties").read_text().splitlines())
    required = {"name", "version", "author", "maintainer", "sentence", "paragraph", "url"}
    assert required <= fields.keys()
    assert (fields["name"], fields["includes"]) == ("ingot_dense", "ingot_dense.h")
    os.mkdir("build")
    command = (
        "arduino-builder -compile -hardware /usr/share/arduino/hardware -libraries libraries"
        " -hardware /usr/share/arduino-builder -tools /usr/share/arduino-builder"
        " -prefs compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"
        " -fqbn arduino:avr:mega:cpu=atmega2560 -build-path"
    )
    sketch = library / "examples/RunOnce/RunOnce.ino"
    subprocess.run([*command.split(), os.path.abspath("build"), sketch], check=True)
    # A standalone project's emulator shows what any image prints.
    run("compile model.tflite --target avr -o model.tar")
    options = "board=mega2560 project_type=standalone"
    run(f"micro create-project p model.tar baremetal --project-option {options}")
    os.makedirs("p/build/mega2560")
    shutil.copy("build/RunOnce.ino.elf", "p/build/mega2560/image.elf")
    run("micro flash p")
    assert run("run --device micro p").stdout == "output0: -2.00000 0.75000\n"


def test_platformios_folders_and_manifest(run):
    library = unpacked(run, "platformio", "rv32")
    manifest = json.loads((library / "library.json").read_text())
    assert (manifest["name"], manifest["headers"]) == ("ingot_dense", "ingot_dense.h")
    assert re.fullmatch(r"\d+\.\d+\.\d+", manifest["version"])
    Path("main.c").write_text(MAIN)
    sources = library.glob("src/*.c")
    subprocess.run(["gcc", "-I", library / "include", "main.c", *sources], check=True)
    assert subprocess.check_output(["./a.out"]) == b"3 7 11"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_python_writes_the_same_file(run, layout):
    run(f"compile model.tflite --target cortex-m7 -f {layout} -o dense.zip")
    executable = ingot.compile("model.tflite", "cortex-m7")
    executable.export_library("other.zip", name="dense", output_format=layout)
    assert Path("other.zip").read_bytes() == Path("dense.zip").read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target avr -f arduino -o dense.tar", "end the name in .zip"),
        ("--target avr -o dense.zip", "cmake, arduino or platformio"),
        ("--target aarch64 -f cmake -o dense.zip", "makes no firmware"),
        ("--target avr -f cmake -o dense.zip --max-ram 1", "inputs and outputs"),
        (f"--target avr -f arduino -o dense.zip --name {'n' * 60}", "at most 63"),
    ],
)
def test_bad_request(run, flags, message):
    assert message in run(f"compile model.tflite {flags}", status=2).stderr
    assert os.listdir() == ["model.tflite"]


@pytest.mark.parametrize(
    ("target", "layout", "message"),
    [("host", "cmake", "for firmware"), ("avr", "mbed", "unknown format 'mbed'")],
)
def test_bad_request_from_python(run, target, layout, message):
    with pytest.raises(ingot.UserError, match=message):
        ingot.compile("model.tflite", target).export_library("dense.zip", output_format=layout)
    assert os.listdir() == ["model.tflite"]


@pytest.mark.parametrize("layout", ["cmake", "arduino", "platformio"])
def test_inspect_reads_a_library(run, archive, layout):
    run(f"compile model.tflite --target cortex-m55 -f {layout} -o model.zip")
    assert run("inspect model.zip").stdout == run("inspect model.tar").stdout
