"""`bench --profile` and `verify` on a board."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import onnx
import pytest

from checkout import ROOT
from firmware import flash_archive, flashed_project, residual_network, serial_port
from tflite_models import constant
from tflite_samples import branch_and_loop, dense, running_total

pytestmark = pytest.mark.usefixtures("in_tmp_path")

VERIFY = "verify model.tflite --device micro --fill-mode random"


def files_in(folder):
    return {x: x.read_bytes() for x in Path(folder).rglob("*") if x.is_file()}


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, Path(path).read_text(), count=1)
    assert count == 1
    Path(path).write_text(text)


@pytest.fixture
def network(run, ingot_cli, tmp_path):
    Path("model.tflite").write_bytes(residual_network())
    return flashed_project(ingot_cli, tmp_path, "model.tflite", "cortex-m4")


def test_the_steps_add_up_to_the_call(run, network):
    before = files_in(network)
    report = json.loads(run("bench --device micro project --profile --json").stdout)
    steps = report["steps"]
    assert sum(x["instructions"] for x in steps) == pytest.approx(report["instructions"], rel=0.02)
    assert sum(x["share_of_time"] for x in steps) == pytest.approx(1)
    layers = [x for x in steps if "CONV_2D" in [node["op"] for node in x["nodes"]]]
    assert [x["launches"] for x in layers] == [32, 32, 16]
    assert files_in(network) == before
    assert b"ingot_trace" not in (network / "build/mps2_an386/image.elf").read_bytes()

    idle = '__asm__ volatile("mov r0, #500; 1: subs r0, #1; bne 1b" ::: "r0", "cc");'
    edit(network / "src/model/ingot_model_dsp.c", r"TRACE\(2, 0", idle + r" \g<0>")
    slower = json.loads(run("bench --device micro project --profile --json").stdout)["steps"]
    for i, (old, new) in enumerate(zip(steps, slower, strict=True)):
        added = (new["instructions"] - old["instructions"]) / old["launches"]
        # The board's counter ticks once in 40 instructions.
        assert added == pytest.approx(1000 * (i == 2), abs=60)


def test_a_wrong_weight_is_traced_to_its_layer(run, network):
    report = json.loads(run(VERIFY, "project", "--json").stdout)
    assert report["agrees"]
    assert report["board"]["agreeing_steps"] >= 5
    steps = json.loads(run("inspect model.tar --json").stdout)["variants"][0]["steps"][0]
    step = next(i for i, x in enumerate(steps) if "DEPTHWISE_CONV_2D" in str(x["nodes"]))

    source = network / "src/model/ingot_model_dsp.c"
    call = re.search(rf".*\n *TRACE\({step}, 0", source.read_text())[0]
    weight = re.search(r"weight_0_\d+", call)[0]
    edit(source, rf"({weight}\[\] = \{{\n)", r"\g<1>64 ^ ")
    report = json.loads(run(VERIFY, "project", "--json", status=1).stdout)
    assert report["fault"]["node"]["op"] == "DEPTHWISE_CONV_2D"
    assert report["board"]["first_wrong_step"] == step


def test_a_fault_that_the_outputs_hide(run, ingot_cli):
    """The board's copy of a user's operator is off by a little, and the model gives only signs."""
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "my": 1]>
        g (float[64] x) => (float[64] y) { a = Tanh(x)  b = my.Leaky(a)  y = Sign(b) }""")
    onnx.save(model, "m.onnx")
    operator = ["--ops", ROOT / "examples/operators/leaky.c"]
    run("compile m.onnx --target rv32 -o m.tar", *operator)
    project = flash_archive(ingot_cli, Path("m.tar"), "virt_rv32")
    edit(next(project.glob("src/model/*leaky.c")), r": slope \*", ": 1.001f * slope *")
    text = run(
        "verify m.onnx --device micro project --fill-mode random", *operator, status=1
    ).stdout
    assert "hide the fault" in text
    assert "The fault starts at node 'b' (Leaky)" in text


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (residual_network, "--target cortex-m55"),
        (branch_and_loop, "--project-option board=mega2560"),
        (running_total, "--target rv32"),
    ],
)
def test_verify_without_a_project(run, model, flags):
    Path("model.tflite").write_bytes(model())
    assert "agrees with the interpreter" in run(f"{VERIFY} {flags}").stdout
    assert os.listdir() == ["model.tflite"]


def test_an_arduino_sketch_counts_cycles(run, ingot_cli, tmp_path):
    flashed_project(ingot_cli, tmp_path, "model.tflite", "avr", platform="arduino")
    heading, row, total = run("bench --device micro project --profile").stdout.splitlines()
    assert heading.split()[:2] == ["step", "cycles"]
    assert "FULLY_CONNECTED" in row
    assert int(row.split()[1]) == pytest.approx(int(total.split()[0]), rel=0.2)


def test_a_loop_that_is_not_compared_is_a_suspect(run, ingot_cli):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[4] x) => (float[4] y) <int64 n = {20}> {
            looped = Loop(n, , x) <body = body (int64 i, bool c, float[4] a) => (bool d, float[4] b)
                <float k = {1.25}> { d = Identity(c)  b = Mul(a, k) }>
            y = Neg(looped)
        }""")
    onnx.save(model, "m.onnx")
    run("compile m.onnx --target cortex-m4 -o m.tar")
    project = flash_archive(ingot_cli, Path("m.tar"), "mps2_an386")
    edit(project / "src/model/ingot_m_dsp.c", r"0x1\.4p\+0f", "1.5f")
    text = run("verify m.onnx --device micro project --fill-mode ones", status=1).stdout
    assert "The fault starts at node 'y' (Neg)" in text
    assert re.search(r"or before .*\((Mul|Loop)\)", text)


def test_a_crash_tells_how_far_the_model_came(run, network):
    edit(network / "src/model/ingot_model_dsp.c", r"TRACE\(2, 0.*", r"\g<0> __builtin_trap();")
    assert "after step 2, the firmware crashed" in run(VERIFY, "project", status=1).stdout


def test_a_real_board_gets_its_firmware_back(run):
    """The programmer is a mock that boots QEMU, and the line damages some bytes."""
    programmer = ["sh", "-c", 'cp image.elf "$0/$(ls "$0" | wc -l)"', f"{os.getcwd()}/flashed"]
    board = {"name": "b", "based_on": "mps2_an386", "programmer": programmer}
    Path("b.json").write_text(json.dumps({"format_version": 1, **board}))
    os.mkdir("flashed")
    Path("model.tflite").write_bytes(running_total())
    run("compile model.tflite --target cortex-m4 -o model.tar")
    run("micro create-project p model.tar baremetal --project-option board_file=b.json")
    assert "micro build` first" in run(VERIFY, "p", "--project-option=port=tty", status=2).stderr
    run("micro build p")

    qemu = "qemu-system-arm -machine mps2-an386 -nodefaults -display none -serial stdio -kernel"
    boards, replied = [], []
    with contextlib.ExitStack() as stack:

        def relay(line):
            with contextlib.suppress(BlockingIOError):
                request = os.read(line, 99)
                if not boards:
                    command = [*qemu.split(), "flashed/0"]
                    boards.append(subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-3))
                    stack.enter_context(boards[0])
                    stack.callback(boards[0].kill)
                    os.set_blocking(boards[0].stdout.fileno(), False)
                os.write(boards[0].stdin.fileno(), request)
            for byte in os.read(boards[0].stdout.fileno(), 99) if boards else b"":
                replied.append(byte)
                os.write(line, bytes([byte ^ (len(replied) % 53 == 0)]))

        with serial_port(relay) as port:
            assert "The b agrees" in run(VERIFY, "p", "--project-option", port).stdout
    assert len(replied) > 2 * 53
    assert Path("flashed/1").read_bytes() == Path("p/build/b/image.elf").read_bytes()


def test_a_project_of_another_model(run, ingot_cli, tmp_path):
    flashed_project(ingot_cli, tmp_path, "model.tflite", "cortex-m4")
    Path("model.tflite").write_bytes(dense(constant([[50] * 4] * 3, "int8", scale=0.5)))
    result = run(VERIFY, "project", status=1)
    assert "not those that the model compiles to" in result.stderr
    assert "(FULLY_CONNECTED)" in result.stdout
    Path("model.tflite").write_bytes(running_total())
    assert "made from another model" in run(VERIFY, "project", status=2).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (VERIFY, "needs a project after the model"),
        (f"{VERIFY} --target host", "no microcontroller's"),
        (f"{VERIFY} --project-option board=due", "needs the project of a real board"),
        (f"{VERIFY} --target rv32 --seed 3", "--seed 0"),
        (f"{VERIFY} --target rv32 --reproducer r", "not for a microcontroller"),
        ("verify model.tflite --device micro --target rv32 --input 1x5xi8=0", "must be i8[1,4]"),
        ("verify . --device micro", "needs the model"),
        ("verify model.tflite project", "needs --device micro"),
    ],
)
def test_bad_request(run, line, message):
    assert message in run(line, status=2).stderr


def test_verify_takes_the_compiles_name_and_counts_its_steps(run, network):
    text = run(VERIFY, "project", "--name=model").stdout
    assert re.search(r"in every step that can be compared.\n +steps +\d+ compared; \d+ ", text)
    assert "is named 'model'" in run(VERIFY, "project", "--name=other", status=2).stderr
