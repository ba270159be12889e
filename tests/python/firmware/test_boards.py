"""The listed boards, and users' own."""

import json
import os
import re
import shutil
import struct
import subprocess
import tarfile
from pathlib import Path

import pytest

from checkout import ROOT
from firmware import BOARDS, CALL, MORE_BOARDS, flashed_project

pytestmark = pytest.mark.usefixtures("in_tmp_path")

GUIDE = (ROOT / "docs/boards.md").read_text()
F405, BIG_PICO = re.findall(r"^```json\n(.*?)^```", GUIDE, re.M | re.S)


def own_board(base="virt_rv32", **fields):
    text = json.dumps({"format_version": 1, "name": "own", "based_on": base} | fields)
    Path("own.json").write_text(text)
    return "--project-option=board_file=own.json"


def flash_image(board, tool):
    command = [f"{tool}-objcopy", "-O", "binary", f"p/build/{board}/image.elf", "image.bin"]
    subprocess.run(command, check=True)
    return Path("image.bin").read_bytes()


@pytest.mark.parametrize("target", MORE_BOARDS)
def test_the_limits_are_measured_for_the_targets_core(run, ingot_cli, tmp_path, target):
    flashed_project(ingot_cli, tmp_path, "model.tflite", target)
    report = json.loads(run("bench --json --device micro project").stdout)
    # The counter ticks once in 40 instructions, so a call this short may see one tick.
    assert 40 <= report["instructions"] < 2000
    compile_within = f"compile model.tflite --target {target} -o model.tar --max-flash"
    run(compile_within, report["flash_bytes"])
    error = run(compile_within, report["flash_bytes"] - 1, status=2).stderr
    assert f"needs {report['flash_bytes']} bytes of flash" in error


@pytest.mark.parametrize(
    ("flags", "target"),
    [
        ("'--target=c -mcpu=cortex-m0'", "cortex-m0plus"),
        ("--target=cortex-m0 --target-c-mcpu=cortex-m0 --max-ram=1KiB", "cortex-m0"),
        ("--target=cortex-m3 --max-ram=1KiB", "cortex-m3"),
        ("'--target=c -mcpu=cortex-m33+nodsp'", "cortex-m33"),
        ("'--target=c -mcpu=generic-rv32'", "rv32"),
        ("'--target=c -model=nucleo_f746zg'", "cortex-m7"),
        ("--target=cortex-m4 --target-c-mcpu=cortex-m7", "cortex-m4"),
    ],
)
def test_tvms_names_of_cores(run, flags, target):
    run(f"compile model.tflite -o model.tar {flags}")
    with tarfile.open("model.tar") as tar:
        metadata = json.load(tar.extractfile("./metadata.json"))
    assert metadata["modules"]["model"]["target"] == [target]


OFFSET = """
#include <detail/offset.h>
struct Offset {
  Offset() : value(*(volatile int*)&seed + OFFSET) {}
  virtual int get() const { return value; }
  int value;
  static int seed;
};
int Offset::seed = 2;
static Offset offset;
extern "C" int from_cpp(void) { return offset.get(); }
"""
PRINTS_OFFSET = """
#include "print.h"
int from_cpp(void);
void ingot_main(void) { print_integer(from_cpp()); print_text("\\ndone\\n"); }
"""


@pytest.mark.parametrize(
    ("target", "platform"),
    [("cortex-m4", "baremetal"), ("rv32", "baremetal"), ("avr", "baremetal"), ("avr", "arduino")],
)
def test_an_archives_cpp_is_built_and_constructed(run, archive, target, platform):
    Path("offset.cpp").write_text(OFFSET)
    Path("offset.h").write_text("#define OFFSET 40\n")
    with tarfile.open("model.tar", "a") as tar:
        tar.add("offset.cpp", "codegen/host/src/offset.cpp")
        tar.add("offset.h", "codegen/host/include/detail/offset.h")
    options = f"board={(BOARDS | MORE_BOARDS)[target]} project_type=standalone"
    run(f"micro create-project p model.tar {platform} --project-option {options}")
    next(Path("p").rglob("application.c")).write_text(PRINTS_OFFSET)
    run("micro build p")
    run("micro flash p")
    assert run("run --device micro p").stdout == " 42\n"


def test_the_guides_board_runs_after_its_file_is_gone(run, cli_path, monkeypatch):
    Path("f405.json").write_text("\ufeff" + F405, newline="\r\n")
    (commands,) = [x for x in re.findall(r"^```sh\n(.*?)^```", GUIDE, re.M | re.S) if "f405" in x]
    monkeypatch.setenv("PATH", str(cli_path.parent), prepend=os.pathsep)
    subprocess.run(["sh", "-ec", commands], check=True)
    os.remove("f405.json")
    shutil.move("project", "moved")
    run("micro build moved")
    run("run --device micro moved", *CALL)
    assert json.loads(run("bench --json --device micro moved").stdout)["cycles"] is None


def test_the_latest_board_is_kept(run, archive):
    def board_of_run(*options):
        run("micro build p", *options)
        run("micro flash p")
        return json.loads(run("bench --json --device micro p").stdout)["board"]

    run("micro create-project p model.tar baremetal --project-option board=mps2_an386")
    assert board_of_run(own_board()) == "own"
    copy = Path("p/ingot-board.json")
    copy.write_text(copy.read_text().replace('"own"', '"edited"'))
    assert board_of_run() == "edited"
    assert board_of_run("--project-option=board=mps2_an386") == "mps2_an386"
    both = run("micro build p --project-option board=due", own_board(), status=2)
    assert "give one" in both.stderr


OWN_PORT = """
#include "port.h"
#define UART ((volatile uint8_t*)0x10000000)
uint8_t ingot_port_read(void) { while (!(UART[5] & 1)) {} return UART[0]; }
void ingot_port_write(uint8_t byte) { while (!(UART[5] & 32)) {} UART[0] = byte; }
"""


def test_a_port_in_the_users_own_code(run, archive):
    run("micro create-project p model.tar baremetal", own_board(serial=None))
    assert "must define ingot_port_read" in run("micro build p", status=2).stderr
    Path("p/src/uart.c").write_text(OWN_PORT)
    run("micro build p")
    run("micro flash p")
    run("run --device micro p", *CALL)


def test_a_board_files_words_reach_its_programs_as_they_are(run, archive):
    words = ["$(touch planted)", "a b; touch planted", "PORTS"]
    note = ["sh", "-c", f'printf "%s\\n" "$@" > "{os.getcwd()}/words"', "sh"]
    board = own_board(emulator=None, programmer=[*note, *words, "PORT"])
    run("micro create-project p model.tar baremetal --project-option port=/dev/null", board)
    run("micro build p")
    run("micro flash p")
    assert Path("words").read_text().splitlines() == [*words, "/dev/null"]
    assert not list(Path().rglob("planted"))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format_version": 2}, "use a newer Ingot"),
        ({"format_version": None}, "'format_version' is missing"),
        ({"name": None}, "'name' is missing"),
        ({"name": "a */ b"}, 'name is "a */ b", and must be a name of letters'),
        ({"name": "../up"}, "name is"),
        ({"based_on": "uno"}, "based_on is"),
        ({"core": "z80"}, "must be one of cortex-m0plus"),
        ({"flahs": {}}, "unknown field 'flahs'"),
        ({"flash": {"start": "20000000"}}, 'flash.start is "20000000"'),
        ({"flash": {"kib": -1}}, "flash.kib is -1"),
        ({"flash": {"kib": 8192}}, "apart from the flash"),
        ({"ram": {"start": "0xfffffff0"}}, "within the first 4 GiB"),
        ({"flags": "-O2"}, "must be a list"),
        ({"compiler": "clang"}, "ends in gcc"),
        ({"boot_rom": "rp2040"}, "a chip with this core"),
        ({"setup": [["write", 4, 1], ["write", "0x4}; evil()", 1]]}, "setup[1][1] is"),
        ({"setup": [["wait", 4, 1, 2]]}, "setup[0][3] is 2, and must be within the mask"),
        ({"serial": {"send": {"mask": 256}}}, "serial.send.mask is 256"),
        ({"serial": {"receive": {"status": None}}}, "'serial.receive.status' is missing"),
        ({"serial": {"send": {"wait_while": 0}}}, "either 'wait_while' or 'wait_until'"),
        ({"emulator": ["qemu-system-riscv32"]}, "the word IMAGE"),
        ({"zephyr": "a;b"}, "zephyr is"),
        ({"zephyr": {"LTS": "a"}}, "by their first release"),
        ({"zephyr": None}, "lacks the field 'zephyr'"),
        ({"core": "avr"}, "left out for an AVR"),
    ],
)
def test_a_bad_field_is_named(run, archive, fields, message):
    error = run("micro create-project p model.tar zephyr", own_board(**fields), status=2).stderr
    assert message in error
    assert not Path("p").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not JSON"),
        (b'{"name": "a",\n}', "line 2"),
        (b'{"name": "a", "name": "b"}', "'name' is given twice"),
        (b"[]", "must be an object"),
        (b"[" * 100_000, "nested"),
        (BIG_PICO.encode("utf-16"), "UTF-8"),
    ],
    ids=["empty", "comma", "twice", "list", "deep", "utf-16"],
)
def test_a_file_that_is_no_board(run, archive, content, message):
    Path("own.json").write_bytes(content)
    line = "micro create-project p model.tar baremetal --project-option board_file=own.json"
    error = run(line, status=2).stderr
    assert "own.json: " in error
    assert message in error


def test_a_picos_image_has_what_its_rom_checks(run, archive):
    Path("big.json").write_text(BIG_PICO)
    run("micro create-project p model.tar baremetal --project-option board_file=big.json")
    run("micro build p")
    image = flash_image("big_pico", "arm-none-eabi")
    # As a polynomial over GF(2), a message with its CRC after it is a multiple of the generator.
    rest = int.from_bytes(image[:252] + image[252:256][::-1]) ^ 0xFFFFFFFF << 8 * 252
    while rest >> 32:
        rest ^= 0x104C11DB7 << rest.bit_length() - 33
    assert rest == 0
    stack, reset = struct.unpack_from("<2I", image, 256)
    assert stack == 0x20042000
    assert 0x10000100 < reset < 0x10000000 + len(image)


def test_an_esp32c3s_image_boots_directly(run, archive):
    run("micro create-project p model.tar baremetal --project-option board=esp32c3")
    run("micro build p")
    image = flash_image("esp32c3_devkitm", "riscv64-unknown-elf")
    assert image[:8] == bytes.fromhex("1d04dbae") * 2
    listing = ["riscv64-unknown-elf-nm", "p/build/esp32c3_devkitm/image.elf"]
    words = subprocess.check_output(listing, text=True).split()
    addresses = {name: int(x, 16) for x, name in zip(words[::3], words[2::3], strict=True)}
    assert addresses["reset"] == 0x42000008
    # Loads see the same flash at another address, so the first step of its setup is found there.
    (steps,) = (x for name, x in addresses.items() if name.startswith("steps"))
    assert struct.unpack_from("<2I", image, steps - 0x3C000000) == (0x6001F064, 0x50D83AA1)


@pytest.mark.parametrize(
    ("board", "version", "name"),
    [
        ("mps3_an547", "2.6.0", "mps3_an547"),
        ("mps3_an547", "3.6.99", "mps3/an547"),
        ("mps3_an547", "3.7.1", "mps3/an547"),
        ("mps3/an547", "4.0.0", "mps3/corstone300/an547"),
        ("nrf52840dk", "3.6.0", "nrf52840dk_nrf52840"),
        ("nrf52840dk", "4.2.0", "nrf52840dk/nrf52840"),
        ("mps2_an386", "4.1.0", "mps2/an386"),
        ("mps2_an386", "3.7.0", "from 4.1 on"),
    ],
)
def test_zephyrs_version_chooses_the_name(run, archive, board, version, name):
    """CMake is a mock, which fails with its last argument."""
    for tool in "cmake", "ninja":
        Path(tool).write_text('#!/bin/sh\nfor last; do :; done\necho "$last."\nexit 1\n')
        os.chmod(tool, 0o755)
    Path("Kconfig.zephyr").touch()
    lines = "VERSION_MAJOR = {}\nVERSION_MINOR = {}\nPATCHLEVEL = {}\nEXTRAVERSION =\n"
    Path("VERSION").write_text(lines.format(*version.split(".")))
    run(f"micro create-project p model.tar zephyr --project-option board={board} zephyr_base=.")
    error = run("micro build p", env={"PATH": os.getcwd()}, status=2).stderr
    assert (name if " " in name else f"-DBOARD={name}.") in error


def test_each_direction_waits_while_or_until_on_a_board_that_counts_nothing(run):
    text = F405.replace('"wait_until": "0x80"', "SEND").replace('"wait_while": 0', "RECEIVE")
    text = text.replace("SEND", '"wait_while": 0').replace("RECEIVE", '"wait_until": "0x20"')
    Path("own.json").write_text(text)
    run("compile model.tflite --target cortex-m4 -o model.tar")
    run("micro create-project p model.tar baremetal --project-option board_file=own.json")
    run("micro build p")
    run("micro flash p")
    run("run --device micro p", *CALL)
    profile = run("bench --device micro p --profile")
    assert "counts no cycles" in profile.stderr and "%" not in profile.stdout
