"""Weights that lie beside a module.

weights.irpa was written by `ParameterIndex.create_archive_file` of iree-base-runtime 3.14.
"""

import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import ingot

ARCHIVE = Path(__file__).with_name("weights.irpa")


@pytest.fixture(autouse=True)
def archive(in_tmp_path):
    shutil.copy(ARCHIVE, "w.irpa")


def returning(name, kind="4xf32", dialect="flow"):
    kind = f"tensor<{kind}>"
    return f"""util.global private @w = #{dialect}.parameter.named<{name}> : {kind}
    util.func public @main() -> {kind} {{
      %w = util.global.load @w : {kind}
      util.return %w : {kind}
    }}"""


def value_of(text, parameters):
    return ingot.compile(text, parameters=parameters)["main"]().tolist()


@pytest.fixture
def command(cli_path):
    return lambda *words: subprocess.run(
        [cli_path, *words], capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("w", "2x2xf32", [[1, 2], [3, 4]]),
        (r"layer.0/\C3\A9", "4xi8", [1, -2, 3, -4]),
        ("nibbles", "4xi4", [1, 2, 3, -1]),
        ("halves", "4xf32", [0.5] * 4),
        ("pairs", "4xi8", [1, 2, 1, 2]),
        ("pairs", "1xi32", [0x02010201]),
    ],
)
def test_entries_of_an_archive(name, kind, expected):
    assert value_of(returning(f'"{name}"', kind), "w.irpa") == expected


def test_scopes_and_the_first_file_count():
    save_file({"w": np.float32([5, 6, 7, 8])}, "w.safetensors")
    text = returning('"model"::"w"', dialect="stream")
    assert value_of(text, {"": "w.irpa", "model": Path("w.safetensors")}) == [5, 6, 7, 8]
    assert value_of(text, {"model": ["w.irpa", "w.safetensors"]}) == [1, 2, 3, 4]


def test_linked_archives():
    first = bytearray(ARCHIVE.read_bytes().replace(b"halves", b"others"))
    struct.pack_into("<Q", first, 16, len(first))
    Path("both.irpa").write_bytes(first + ARCHIVE.read_bytes())
    assert value_of(returning('"halves"'), "both.irpa") == [0.5] * 4


@pytest.mark.parametrize(
    ("name", "kind", "files", "message"),
    [
        ('"m"::"w"', "4xf32", None, "'w' of the scope 'm' is missing.*--parameters=m=FILE"),
        ('"m"::"w"', "4xf32", "w.irpa", "a file has it, but is given no scope"),
        ('"v"', "4xf32", "w.irpa", "line 1.*'v' is in none"),
        ('"w"', "5xf32", "w.irpa", "'w'.*5xf32, which takes 20 bytes, and the file has 16"),
        ('"w"', "2x2xf32", "w.safetensors", "'w'.*2x2xf32, and the file has 4xf32"),
        ('"w"', "4xi32", "w.safetensors", "4xi32, and the file has 4xf32"),
        ('"w"', "4xf32", "short.irpa", "short.irpa: it is truncated"),
        ('"w"', "4xf32", "gone.irpa", "gone.irpa"),
        ('"w"', "4xf32", __file__, "neither an .irpa nor a safetensors"),
        ('"w"', "4xf32", 3, "`parameters` takes"),
    ],
)
def test_faults_are_named(name, kind, files, message):
    save_file({"w": np.zeros(4, np.float32)}, "w.safetensors")
    Path("short.irpa").write_bytes(ARCHIVE.read_bytes()[:200])
    with pytest.raises(ingot.UserError, match=message):
        ingot.compile(returning(name, kind), parameters=files)


def test_a_changed_file_is_not_taken_from_the_cache(command):
    Path("m.mlir").write_text(returning('"model"::"w"'))
    for number in 1, 2:
        save_file({"w": np.full(4, number, np.float32)}, "w.safetensors")
        done = command(
            "run", "m.mlir", "--parameters=model=w.safetensors", f"--expected_output=4xf32={number}"
        )
        assert done.returncode == 0, done.stderr


def test_no_output_replaces_the_parameters(command):
    Path("m.mlir").write_text(returning('"w"'))
    for words in ["compile", "-o", "w.irpa"], ["run", "--output=@w.irpa"]:
        assert "would replace" in command(*words, "m.mlir", "--parameters=w.irpa").stderr
    with pytest.raises(ingot.UserError, match="would replace"):
        ingot.compile("m.mlir", parameters="w.irpa").export_library("w.irpa")
    assert Path("w.irpa").read_bytes() == ARCHIVE.read_bytes()


def test_verify_reads_them(command):
    Path("m.mlir").write_text(returning('"w"'))
    done = command("verify", "m.mlir", "--parameters=w.irpa")
    assert done.returncode == 0, done.stderr
