"""DLLs, as programs for Windows use them under Wine."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
import platforms
from checkout import ROOT

pytestmark = pytest.mark.usefixtures("in_tmp_path")

DIGITS = ROOT / "examples/demo/digits.onnx"


def build_and_run(source, *libraries):
    subprocess.run(
        ["x86_64-w64-mingw32-gcc", source, "-I.", *libraries, "-o", "main.exe"], check=True
    )
    with open("printed", "wb") as file:
        environment = os.environ | platforms.WINE_SETTINGS
        subprocess.run(
            ["wine", "main.exe"],
            stdout=file,
            stderr=subprocess.DEVNULL,
            env=environment,
            check=True,
        )
    return Path("printed").read_text()


def test_the_example_links_with_the_import_library(ingot_cli):
    ingot_cli("compile", DIGITS, "--target", "x86-64-v2,x86-64-v3", "-o", "digits.dll")
    assert sorted(os.listdir()) == ["digits.dll", "digits.h", "digits.lib"]
    assert build_and_run(ROOT / "examples/c/digits.c", "digits.lib") == "This is a 7.\n"


def test_each_thread_has_its_own_reason_for_a_refusal():
    ingot.compile(DIGITS).export_library("digits.dll")
    Path("main.c").write_text("""
        #include <stdio.h>
        #include <windows.h>
        #include "digits.h"
        static DWORD WINAPI show(void* unused) {
          return printf("[%s]", ingot_digits()->last_error(NULL));
        }
        int main(void) {
          ingot_digits()->create_context(NULL, NULL);
          WaitForSingleObject(CreateThread(NULL, 0, show, NULL, 0, NULL), INFINITE);
          show(NULL);
          return 0;
        }""")
    assert build_and_run("main.c", "digits.lib") == "[][the place for the new context is NULL]"


def test_it_gives_the_same_bytes_each_time_and_keeps_a_users_files():
    executable = ingot.compile(DIGITS)
    executable.export_library("model.dll")
    first = Path("model.dll").read_bytes()
    executable.export_library("model.dll")
    assert Path("model.dll").read_bytes() == first
    Path("other.lib").write_text("mine")
    with pytest.raises(ingot.UserError, match="is not Ingot's"):
        executable.export_library("other.dll")
    assert not Path("other.dll").exists()


def test_names_are_taken_as_windows_takes_them():
    executable = ingot.compile(DIGITS)
    executable.export_library("MODEL.DLL")
    assert Path("MODEL.DLL").read_bytes().startswith(b"MZ")
    with pytest.raises(ingot.UserError, match="ASCII"):
        executable.export_library("modèle.dll")


@pytest.mark.parametrize(
    ("target", "run"), [("host", platforms.under_wine), ("wasm32", platforms.under_node)]
)
def test_the_c_library_has_every_function(target, run, tmp_path):
    names = [
        "Sin",
        "Cos",
        "Tan",
        "Asin",
        "Acos",
        "Atan",
        "Sinh",
        "Cosh",
        "Tanh",
        "Asinh",
        "Atanh",
        "Erf",
        "Exp",
        "Log",
        "Round",
    ]
    for kind, dtype in (("float", np.float32), ("double", np.float64)):
        model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
            g ({kind}[n] x) => ({kind}[n] y, {kind}[n] draws) <{kind} two = {{2}}> {{
                {" ".join(f"y{name} = {name}(x)" for name in names)}
                p = Pow(two, x) a = Acosh(p) m = Mod<fmod = 1>(p, x)
                y = Sum({", ".join(f"y{name}" for name in names)}, a, m)
                draws = RandomUniformLike(x)
            }}""")
        inputs = {"x": np.linspace(0.1, 0.9, 37, dtype=dtype)}
        expected = ingot.compile(model).jit().run(inputs)
        first, second = (
            run(ingot.compile(model, target), inputs, expected, tmp_path) for _ in range(2)
        )
        np.testing.assert_allclose(first["y"], expected["y"], rtol=1e-5)
        assert first["draws"].tolist() != second["draws"].tolist()
