"""From a model to a board: the commands, and what they say when something is wrong."""

import contextlib
import io
import json
import os
import re
import select
import shutil
import struct
import subprocess
import tarfile
import time
import zlib
from pathlib import Path

import pytest

from checkout import ROOT
from firmware import CALL, flashed_project, serial_port
from tflite_models import Op, T, constant, encode

pytestmark = pytest.mark.usefixtures("in_tmp_path")

BOARDS = re.findall(r'"name": "(.*)"', (ROOT / "src/micro/boards.json").read_text())


def emulators():
    """The command lines of those that run an image in this test's folder."""
    lines = subprocess.check_output(["ps", "-eww", "-o", "args"], text=True).splitlines()
    return [x for x in lines if x.startswith("qemu-system") and os.getcwd() in x]


NEEDS_ZEPHYR = pytest.mark.skipif("ZEPHYR_BASE" not in os.environ, reason="no package has Zephyr")


@pytest.mark.parametrize("platform", ["baremetal", pytest.param("zephyr", marks=NEEDS_ZEPHYR)])
def test_tvmcs_command_lines(run, platform):
    notices = run(
        'compile model.tflite "--target=c -keys=arm_cpu,cpu -mcpu=cortex-m55 -model=mps3_an547" '
        "--runtime=crt --runtime-crt-system-lib 1 --executor=graph --executor-graph-link-params 0 "
        "--output model.tar --output-format mlf --pass-config tir.disable_vectorize=1 "
        "--disabled-pass=AlterOpLayout"
    ).stderr.splitlines()
    assert len(notices) == 7
    assert all(line.endswith("has no meaning in Ingot, and is ignored") for line in notices)
    with tarfile.open("model.tar") as tar:
        assert {"./codegen/host/src/ingot_model_helium.c", "./parameters/model.params"} < set(
            tar.getnames()
        )
        assert json.load(tar.extractfile("./metadata.json"))["version"] == 7
    board = "zephyr_board=mps3_an547"
    options = f"--project-option project_type=host_driven {board}"
    run(f"micro create-project project model.tar {platform} {options}")
    run(f"micro build project {platform} --project-option {board}")
    run(f"micro flash project {platform} --project-option {board}")
    assert (
        "1x3xi8"
        in run(f"run --device micro project --project-option {board} --fill-mode random").stdout
    )
    run("run --device micro project", *CALL)
    assert not emulators()


def test_one_project_builds_for_each_board(run, archive):
    folder = 'it\'s a "project" $HOME'
    run("micro create-project", folder, "model.tar", "baremetal")
    assert "no board is named" in run("micro build", folder, status=2).stderr
    for board in BOARDS:
        run("micro build", folder, "baremetal", "--project-option", f"board={board}")
    for board in "mps2_an386", "mega2560":
        run("micro flash", folder, "--project-option", f"board={board}")
        run("run --device micro", folder, *CALL)
        report = json.loads(run("bench --json --device micro", folder).stdout)
        # A counter may tick only once in 40 instructions.
        assert 40 <= report["cycles" if board == "mega2560" else "instructions"] < 10_000
        assert 0 < report["flash_bytes"] < 2000


@pytest.mark.parametrize(("target", "platform"), [("cortex-m4", "baremetal"), ("avr", "arduino")])
def test_a_standalone_project_prints_its_outputs(run, ingot_cli, tmp_path, target, platform):
    halves = constant([0.5, -12.25], "float32")
    Path("model.tflite").write_bytes(
        encode(
            Op("MAXIMUM", [T("float32", (2,)), halves], [T("float32", (2,))]),
            Op("MINIMUM", [T("int8", (1,)), constant([-7], "int8")], [T("int8", (1,))]),
        )
    )
    flashed_project(
        ingot_cli, tmp_path, "model.tflite", target, "project_type=standalone", platform=platform
    )
    assert run("run --device micro project").stdout == "output0: 0.50000 0.00000\noutput1: -7\n"


def test_a_fault_on_the_board_names_its_node(run, ingot_cli, tmp_path):
    gather = Op("GATHER", [constant([1, 2], "float32"), T("int32", (1,))], [T("float32", (1,))])
    Path("model.tflite").write_bytes(encode(gather))
    flashed_project(ingot_cli, tmp_path, "model.tflite", "cortex-m4")
    error = run("run --device micro project --input 1xi32=2", status=2).stderr
    assert "(GATHER): an index is out of range" in error


@pytest.mark.parametrize("project_type", ["host_driven", "standalone"])
@pytest.mark.parametrize(
    ("board", "code", "instruction"),
    [("mps2_an386", "dsp", "udf 0"), ("virt_rv32", "plain", "unimp")],
)
def test_a_crash_on_the_board_names_its_instruction(run, project_type, board, code, instruction):
    run("compile model.tflite --target cortex-m4 -o model.tar")
    options = [f"board={board}", f"project_type={project_type}"]
    run("micro create-project p model.tar baremetal --project-option", *options)
    source = Path(f"p/src/model/ingot_model_{code}.c")
    start = "int fault = 0;"
    crash = f'__asm__ volatile("{instruction}"); {start}'
    source.write_text(source.read_text().replace(start, crash))
    run("micro build p")
    run("micro flash p")
    call = CALL if project_type == "host_driven" else []
    error = run("run --device micro p", *call, status=2).stderr
    address, tool = re.search(
        r"crashed with a (?:HardFault|trap) at (0x\w+); (\S+)", error
    ).groups()
    command = [tool, "-e", f"p/build/{board}/firmware.elf", address]
    line = int(re.search(rf"{code}\.c:(\d+)", subprocess.check_output(command, text=True))[1])
    assert instruction in source.read_text().splitlines()[line - 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "micro create-project p model.tar zephyr --project-option board=uno",
            "mps2_an386, mps3_an547",
        ),
        (
            "micro create-project p model.tar zephyr --project-option board=mega2560",
            "zephyr has no board",
        ),
        ("micro create-project p model.tar mbed", "baremetal, zephyr, arduino"),
        (
            "micro create-project p model.tar zephyr --project-option bord=due",
            "unknown project option",
        ),
        ("micro create-project p model.tar zephyr --project-option board", "KEY=VALUE"),
        ("micro create-project p model.tflite zephyr", "not an uncompressed tar"),
        ("micro create-project . model.tar zephyr --force", "is not a project"),
        ("micro build . zephyr", "is not a project"),
        ("run --device micro model.tar", "is not a project"),
        ("run model.tflite --target cortex-m4 --fill-mode zeros", "--output-format mlf"),
        ("compile model.tflite --target avr -o p --input-shapes t0:[n,4]", "fixed sizes"),
        ("compile model.tflite --target aarch64 -f mlf -o p", "makes no firmware"),
        ("compile model.tflite --target avr -o p --max-ram lots", "is not a size"),
        ("compile model.tflite --target avr -o p --max-ram 1", "inputs and outputs"),
    ],
)
def test_bad_request(run, archive, line, message):
    assert message in run(line, status=2).stderr
    assert sorted(os.listdir()) == ["model.tar", "model.tflite"]


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("../evil.c", tarfile.REGTYPE, "leaves the archive's folder"),
        ("/evil.c", tarfile.REGTYPE, "leaves the archive's folder"),
        ("codegen/host/src/evil.c", tarfile.SYMTYPE, "is a link"),
        ("metadata.json", tarfile.REGTYPE, "metadata.json is damaged"),
    ],
)
def test_bad_archive(run, archive, name, kind, message):
    with tarfile.open("model.tar", "a") as tar:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, "elsewhere" * (kind == tarfile.SYMTYPE)
        tar.addfile(member, io.BytesIO())
    assert message in run("micro create-project p model.tar baremetal", status=2).stderr
    assert not Path("p").exists()


def test_truncated_archive(run, archive):
    os.truncate("model.tar", 2000)
    assert "truncated" in run("micro create-project p model.tar baremetal", status=2).stderr


def test_only_force_changes_a_project(run, archive):
    run("micro create-project p model.tar zephyr")
    assert "--force" in run("micro create-project p model.tar arduino", status=2).stderr
    assert Path("p/prj.conf").exists()
    run("micro create-project p/ model.tar arduino --force")
    assert not Path("p/prj.conf").exists()
    assert "a project for arduino" in run("micro build p zephyr", status=2).stderr


def test_steps_out_of_order_and_missing_tools(run, archive):
    run("micro create-project p model.tar baremetal --project-option board=mps2_an386")
    bare = {"env": {"PATH": "/nowhere"}, "status": 2}
    assert "gcc-arm-none-eabi" in run("micro build p", **bare).stderr
    assert "micro build" in run("micro flash p", status=2).stderr
    run("micro build p")
    assert "micro flash" in run("run --device micro p", *CALL, status=2).stderr
    run("micro flash p")
    assert "qemu-system-arm" in run("run --device micro p", *CALL, **bare).stderr
    run("micro create-project z model.tar zephyr --project-option board=mps3_an547")
    assert "ZEPHYR_BASE" in run("micro build z", **bare).stderr


def test_a_model_too_large_for_the_board(run):
    Path("model.tflite").write_bytes(
        encode(Op("NEG", [T("float32", (2000,))], [T("float32", (2000,))]))
    )
    run("compile model.tflite --target avr -o model.tar")
    run("micro create-project p model.tar arduino --project-option arduino_board=mega2560")
    assert "too large for the mega2560" in run("micro build p", status=2).stderr


def test_arduino_cli_is_preferred(run, archive):
    """The tool is a mock, which notes how it is called."""
    Path("arduino-cli").write_text(
        '#!/bin/sh\necho "$1 $3" >> calls\n[ $1 = upload ] || echo > "$5/sketch.ino.elf"\n'
    )
    os.chmod("arduino-cli", 0o755)
    run("micro create-project p model.tar arduino --project-option board=nano33ble port=tty")
    for command in "build", "flash":
        run(f"micro {command} p", env={"PATH": os.getcwd()})
    assert (
        Path("calls").read_text()
        == "compile arduino:mbed_nano:nano33ble\nupload arduino:mbed_nano:nano33ble\n"
    )
    flash = "micro flash p --project-option nrfjprog_snr=7"
    assert "serial number" in run(flash, env={"PATH": os.getcwd()}, status=2).stderr
    assert Path("calls").read_text().count("upload") == 1


@pytest.mark.parametrize(
    ("board", "message"),
    [
        (lambda line: None, "stayed silent"),
        (lambda line: os.write(line, os.urandom(200)), "sends noise"),
    ],
    ids=["silent", "noisy"],
)
def test_a_board_that_does_not_answer(run, archive, board, message):
    run("micro create-project p model.tar baremetal --project-option board=nucleo_f746zg")
    with serial_port(board) as port:
        result = run(
            "run --device micro p", *CALL, "--project-option", port, "timeout_seconds=1", status=2
        )
    assert message in result.stderr


class SlowBoard:
    """Answers each request in turn, as firmware does.

    `seconds_for` gives the time of a command, from how often it has come before. For None, the
    board sends `instead`. `in_bursts` holds replies back until no request waits, as a busy host
    does, and then cuts the last one in two.
    """

    def __init__(self, seconds_for, instead=b"", in_bursts=False):
        self.seconds_for, self.instead, self.in_bursts = seconds_for, instead, in_bursts
        self.held, self.unsent, self.commands = b"", b"", []
        self.model_id = json.loads(Path("p/ingot-project.json").read_text())["model_id"]

    def __call__(self, line):
        if self.unsent and not select.select([line], [], [], 0)[0]:
            os.write(line, self.unsent[:-3])
            time.sleep(0.05)
            os.write(line, self.unsent[-3:])
            self.unsent = b""
        *requests, self.held = (self.held + os.read(line, 4096)).split(b"\xc0")
        for escaped in filter(None, requests):
            request = escaped.replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb")
            command = chr(request[1])
            seconds = self.seconds_for(command, self.commands.count(command))
            self.commands.append(command)
            if seconds is None:
                os.write(line, self.instead)
                self.instead = b""
                continue
            time.sleep(seconds)
            hello = struct.pack("<4I", 1, self.model_id, 1, 0)
            data = {
                "H": hello,
                "W": b"",
                "C": bytes(12),
                "R": bytes([3, 7, 11])[request[2] - 8 :][:1],
            }
            reply = bytes([request[0], 0]) + data[command]
            reply += struct.pack("<I", zlib.crc32(reply))
            reply = reply.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc")
            self.unsent += b"\xc0" + reply + b"\xc0"
            if not self.in_bursts:
                os.write(line, self.unsent)
                self.unsent = b""


def run_on_slow_board(run, seconds_for, timeout_seconds, status=0, **habits):
    run("micro create-project p model.tar baremetal --project-option board=nucleo_f746zg")
    board = SlowBoard(seconds_for, **habits)
    with serial_port(board) as port:
        flags = ["--project-option", port, f"timeout_seconds={timeout_seconds}"]
        return run("run --device micro p", *CALL, *flags, status=status), board.commands


def test_a_board_may_stall_for_as_long_as_the_timeout(run, archive):
    _, commands = run_on_slow_board(run, lambda *seen: 5.5 * (seen == ("W", 0)), 300)
    assert commands.count("C") == 1


def test_a_slow_board_is_not_buried_in_repeats(run, archive):
    """Each byte is a request that takes longer than the first wait for a lost one."""
    _, commands = run_on_slow_board(run, lambda x, _: 0.7 * (x == "W"), 300)
    assert commands.count("W") < 12


def test_late_replies_are_not_noise(run, archive):
    def seconds_for(command, _):
        return {"W": 0.6, "C": None}.get(command, 0)

    error = run_on_slow_board(run, seconds_for, 3, status=2)[0].stderr
    assert "stayed silent for 3 s; if the model takes longer" in error


def test_a_late_reply_may_arrive_with_the_one_before(run, archive):
    """The last byte of the input is sent twice. A reply that was cut would repeat the call."""
    _, commands = run_on_slow_board(
        run, lambda *seen: 0.7 * (seen == ("W", 3)), 300, in_bursts=True
    )
    assert commands.count("C") == 1


@pytest.mark.parametrize(
    ("command", "instead", "message"),
    [
        ("H", b"Booting", "sent 'Booting', but no reply in 2 s"),
        ("C", b"\xc0damaged\xc0", "but no reply in 2 s; if the model takes longer"),
        ("C", b"\xc0\x06\x00", "stayed silent for 2 s"),
    ],
    ids=["a banner", "one damaged frame", "half a reply"],
)
def test_a_board_that_stalls_is_not_noisy(run, archive, command, instead, message):
    result, _ = run_on_slow_board(
        run, lambda x, _: None if x == command else 0, 2, status=2, instead=instead
    )
    assert message in result.stderr
    assert "noise" not in result.stderr


def test_damaged_frames_are_sent_again(run, ingot_cli, tmp_path):
    flashed_project(ingot_cli, tmp_path, "model.tflite", "cortex-m4")
    qemu = "qemu-system-arm -machine mps2-an386 -nodefaults -display none -serial stdio -kernel"
    image = "project/build/mps2_an386/flashed.elf"
    with subprocess.Popen(
        [*qemu.split(), image], stdin=-1, stdout=-1, stderr=subprocess.DEVNULL
    ) as emulator:
        os.set_blocking(emulator.stdout.fileno(), False)
        damaged = []

        def forward(source, destination, seen):
            with contextlib.suppress(BlockingIOError):
                for byte in os.read(source, 99):
                    seen.append(byte)
                    if len(seen) % 37 == 0:
                        damaged.append(byte)
                    os.write(destination, bytes([byte ^ (len(seen) % 37 == 0)]))

        def relay(line, sent=[], received=[]):  # noqa: B006
            forward(line, emulator.stdin.fileno(), sent)
            forward(emulator.stdout.fileno(), line, received)

        try:
            with serial_port(relay) as port:
                run("run --device micro project", *CALL, "--project-option", port)
        finally:
            emulator.kill()
    assert len(damaged) >= 2


def test_no_emulator_outlives_a_killed_run(run, ingot_cli, cli_path, tmp_path):
    project = flashed_project(ingot_cli, tmp_path, "model.tflite", "cortex-m4")
    (project / "src/server.c").write_text("void ingot_main(void) { for (;;) {} }")
    run("micro build project")
    run("micro flash project")
    with subprocess.Popen([cli_path, "run", "--device", "micro", "project", *CALL]) as process:
        while not emulators():
            assert process.poll() is None
        process.kill()
    for _ in range(100):
        time.sleep(0.1 * bool(emulators()))
    assert not emulators()


def test_a_moved_project_still_works(run, ingot_cli, tmp_path):
    shutil.move(flashed_project(ingot_cli, tmp_path, "model.tflite", "cortex-m4"), "elsewhere")
    os.remove("model.tar")
    run("micro build elsewhere")
    run("run --device micro elsewhere", *CALL)
