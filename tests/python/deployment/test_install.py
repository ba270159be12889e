"""What `cmake --install` gives, and the shell's completion."""

import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

import small_models

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PROJECT = """cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(ingot REQUIRED)
add_executable(user main.cpp)
target_link_libraries(user PRIVATE ingot::compiler)
"""
PROGRAM = """#include <cstdio>
#include <ingot/compile.hpp>
int main() {
  const float x[] = {1, 0, 0};
  const auto y = ingot::compile("dense.onnx")["main"]({{ingot::DType::F32, {1, 3}, x, nullptr}});
  for (const float element : y[0].elements<float>()) std::printf("%g ", element);
}
"""


def test_a_project_finds_the_package_after_it_is_moved(cli_path):
    def run(*command):
        return subprocess.check_output(command, text=True)

    run("cmake", "--install", cli_path.resolve().parents[1], "--prefix", "first")
    shutil.move("first", "second")
    onnx.save(small_models.dense(), "dense.onnx")
    Path("CMakeLists.txt").write_text(PROJECT)
    Path("main.cpp").write_text(PROGRAM)
    run("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={Path.cwd() / 'second'}")
    run("cmake", "--build", "build")
    assert [*map(float, run("build/user").split())] == [*small_models.WEIGHTS[0].clip(0)]
    assert run("second/bin/ingot", "--version") == run(cli_path, "--version")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("com", "compile completion"),
        ("micro cr", "create-project"),
        ("run model.so --max-m", "--max-memory"),
        ("run --fill-mode z", "zeros"),
    ],
)
def test_completion(typed, expected, ingot_cli):
    script = ingot_cli("completion", "bash").stdout
    script += f"COMP_WORDS=(ingot {typed}) COMP_CWORD={len(typed.split())}"
    script += "; _ingot; echo ${COMPREPLY[@]}"
    assert subprocess.check_output(["bash", "-c", script], text=True).strip() == expected
