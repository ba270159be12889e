"""The guides' code runs as a reader would run it, from the top in one folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from checkout import ROOT, code_blocks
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
        "values.md",
        "porting.md",
        "pytorch.md",
        "precision.md",
    ],
)
def test_guide(guide, cli_path, monkeypatch):
    for source in code_blocks(guide, "cpp"):
        Path(source.split()[1]).write_text(source)
    program = "\n".join(code_blocks(guide, "python"))
    assert "assert " in program
    Path("guide.py").write_text(program)
    subprocess.run([sys.executable, "guide.py"], check=True)
    monkeypatch.setenv("PATH", str(cli_path.parent), prepend=os.pathsep)
    subprocess.run(["sh", "-ec", "\n".join(code_blocks(guide, "sh"))], check=True)


@pytest.mark.usefixtures("in_tmp_path")
def test_the_architecture_shows_real_dumps():
    page = (DOCS / "architecture.md").read_text()
    exec(re.search(r"^```python\n(.*?)^```", page, re.M | re.S)[1], {})
    shown = re.findall(r"^```text (\S+)\n(.*?)^```", page, re.M | re.S)
    assert len(shown) == 4
    for step, text in shown:
        (dump,) = (x for x in Path("dump").iterdir() if x.stem.partition("-")[2] == step)
        excerpts = re.split(r"^\.\.\.\n", text, flags=re.M)
        assert re.search(".*".join(map(re.escape, excerpts)), dump.read_text(), re.S), step


def test_the_links_to_files_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *DOCS.glob("*.md")]:
        prose = re.sub(r"`+[^`]*`+", "", page.read_text())
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.usefixtures("in_tmp_path")
def test_the_way_to_a_board(cli_path, monkeypatch):
    Path("model.tflite").write_bytes(dense())
    commands = code_blocks("microcontrollers.md", "sh")[0]
    monkeypatch.setenv("PATH", str(cli_path.parent), prepend=os.pathsep)
    assert b"instructions on the emulated mps2_an386" in subprocess.check_output(
        ["sh", "-ec", commands]
    )
