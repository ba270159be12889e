"""Putting another model into a project, and the room that a project's firmware needs."""

import json
import re
import shutil
from pathlib import Path

import pytest

from firmware import CALL
from tflite_models import Op, T, encode

pytestmark = pytest.mark.usefixtures("in_tmp_path")

CREATE = "micro create-project p model.tar baremetal"
UPDATE = "micro create-project --force p other.tar baremetal"
BOARD = "--project-option board=mps2_an386"


def contents(folder="p"):
    return {x: x.is_file() and x.read_bytes() for x in Path(folder).rglob("*")}


def add(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with open(name, "a") as file:
            file.write("/* mine */\n")


def negation(run, count, name="other"):
    tensors = [T("float32", (count,))], [T("float32", (count,))]
    Path("other.tflite").write_bytes(encode(Op("NEG", *tensors)))
    run(f"compile other.tflite --target cortex-m4 -o other.tar --name {name}")


def run_on_board(run, *flags):
    run("micro build p")
    run("micro flash p")
    return run("run --device micro p", *flags).stdout


@pytest.mark.parametrize("flag", ["", "--force"])
def test_a_folder_that_is_no_project_is_refused(run, archive, flag):
    add("p/.git/HEAD", "p/main.c")
    before = contents()
    error = run(f"{CREATE} {flag}", status=2).stderr
    assert "is not a project" in error and "--force" not in error
    assert contents() == before


def test_a_new_model_leaves_the_users_files(run, archive):
    run(f"{CREATE} {BOARD} project_type=standalone")
    run_on_board(run)
    own = ["p/.git/HEAD", "p/src/mine.c", "p/src/model/ingot_model_v2.c", "p/build/mps2_an386/log"]
    own += ["p/src/application.c", "p/sections.ld"]
    add(*own)
    application = Path("p/src/application.c")
    application.write_text(application.read_text().replace("output0:", "mine:"))
    before = contents()
    negation(run, 2, name="model")
    assert "application.c' stays" in run(UPDATE).stderr
    assert "has not been built" in run("micro flash p", status=2).stderr
    assert not Path("p/src/model/ingot_model_helium.c").exists()
    assert not list(Path("p").rglob("*.old")) + list(Path("p").glob(".ingot*"))
    run("micro build --force p")
    assert all(Path(x).read_bytes() == before[Path(x)] for x in own)

    application.write_text(application.read_text().replace("int8_t", "float"))
    assert len(re.search("mine:(.*)", run_on_board(run))[1].split()) == 2


def test_edits_that_must_give_way_are_kept_aside(run, archive):
    run(f"{CREATE} {BOARD}")
    edited = ["p/src/model/ingot_model_dsp.c", "p/src/binding.h"]
    add(*edited, "p/src/binding.h.old")
    before = contents()
    negation(run, 2)
    assert "binding.h.old2" in run(UPDATE).stderr
    for old, new in zip(edited, [".old", ".old2"], strict=True):
        assert Path(old + new).read_bytes() == before[Path(old)]
    assert Path("p/src/binding.h.old").read_text() == "/* mine */\n"
    run_on_board(run, "--input=2xf32=1 2", "--expected-output=2xf32=-1 -2")


def test_a_failure_leaves_the_project_as_it_was(run, archive):
    run(f"{CREATE} {BOARD}")
    negation(run, 2)
    # Most other files have been replaced when this one's turn comes.
    Path("p/src/model/ingot_other_plain.c").mkdir()
    before = contents()
    assert "ingot_other_plain.c" in run(UPDATE, status=2).stderr
    assert contents() == before


def test_a_manifest_reaches_nothing_outside(run, archive):
    run(CREATE)
    shutil.copy("p/src/port.h", "port.h")
    manifest = Path("p/ingot-project.json")
    manifest.write_text(manifest.read_text().replace("src/port.h", "../port.h"))
    assert "leaves the project" in run(f"{CREATE} --force", status=2).stderr
    assert Path("port.h").exists()


def test_the_stack_is_sized_for_the_firmware(run):
    board = {"format_version": 1, "name": "tiny", "based_on": "microbit", "ram": {"kib": 2}}
    Path("tiny.json").write_text(json.dumps(board))
    run("compile model.tflite --target cortex-m0 -o model.tar")
    run(f"{CREATE} --project-option board_file=tiny.json")
    run_on_board(run, *CALL)

    negation(run, 200)
    run(UPDATE)
    error = run("micro build p", status=2).stderr
    total, *parts = map(int, re.findall(r"(\d+)(?: bytes of RAM|  )", error))
    assert "the tiny has 2048" in error and "overflowed" not in error
    assert 2048 < total == sum(parts) < 3000 and parts[0] == 1600

    script = Path("p/sections.ld")
    script.write_text(script.read_text().replace("least_stack_bytes", "3K"))
    assert f"where {parts[2]} bytes would do" in run("micro build p", status=2).stderr
