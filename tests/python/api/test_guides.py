"""The guides' code runs as a reader would run it, from the top in one folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from checkout import ROOT
from tflite_samples import dense

DOCS = ROOT / "docs"


@pytest.mark.usefixtures("in_tmp_path")
@pytest.mark.parametrize(
    "guide",
    [
        "kernels.md",
        "custom-operators.md",
        "stablehlo.md",
        "sharding.md",
        "random.md",
        pytest.param("porting.md", marks=pytest.mark.full),
        pytest.param("pytorch.md", marks=pytest.mark.full),
    ],
)
def test_guide(guide, cli_path, monkeypatch):
    def blocks(language):
        return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / guide).read_text(), re.M | re.S)

    for source in blocks("cpp"):
        Path(source.split()[1]).write_text(source)
    program = "\n".join(blocks("python"))
    assert "assert " in program
    Path("guide.py").write_text(program)
    subprocess.run([sys.executable, "guide.py"], check=True)
    monkeypatch.setenv("PATH", str(cli_path.parent), prepend=os.pathsep)
    subprocess.run(["sh", "-ec", "\n".join(blocks("sh"))], check=True)


@pytest.mark.usefixtures("in_tmp_path")
def test_the_way_to_a_board(cli_path, monkeypatch):
    Path("model.tflite").write_bytes(dense())
    (commands,) = re.findall(
        r"^```sh\n(.*?)^```", (DOCS / "microcontrollers.md").read_text(), re.M | re.S
    )
    monkeypatch.setenv("PATH", str(cli_path.parent), prepend=os.pathsep)
    assert b"instructions on the emulated mps2_an386" in subprocess.check_output(
        ["sh", "-ec", commands]
    )
