"""Runs a compiled model where this process can't load it."""

import base64
import io
import json
import os
import re
import subprocess

import numpy as np

from checkout import ROOT

CALLER = ROOT / "tests/compile/caller.c"
BUILT = ROOT / "build/release"
WINE_SETTINGS = {"WINEDEBUG": "-all", "WINEPREFIX": str(BUILT / "tests/wine")}


class RefusalError(Exception):
    """The model gave an error, which is the argument."""


def through_caller(command, inputs, like, folder):
    """It speaks the protocol of caller.c."""
    ports = re.findall(r' (input|output) \d+ "(.*)": ', (folder / "model.h").read_text())
    given = [inputs[name] for role, name in ports if role == "input"]
    request = b"".join(np.int64([*x.shape, x.nbytes]).tobytes() + x.tobytes() for x in given)
    # Wine's server would keep a pipe open.
    with (folder / "reply").open("wb") as file:
        options = {"cwd": folder, "env": os.environ | WINE_SETTINGS, "stderr": subprocess.DEVNULL}
        status = subprocess.run(
            [*command, "2"], input=request, stdout=file, check=False, **options
        ).returncode
    reply = io.BytesIO((folder / "reply").read_bytes())
    if status == 2:
        raise RefusalError(reply.read().decode())
    assert status == 0

    def read(like):
        shape = np.frombuffer(reply.read(8 * like.ndim), np.int64)
        return np.frombuffer(reply.read(shape.prod() * like.itemsize), like.dtype).reshape(shape)

    return {name: read(like[name]) for role, name in ports if role == "output"}


def with_musl(executable, inputs, like, folder):
    executable.export_library(folder / "model.a")
    flags = ["-static", "-DIS_LINKED", f"-I{ROOT}/include", "-o", "call"]
    subprocess.run(["musl-gcc", CALLER, "model.a", *flags], cwd=folder, check=True)
    return through_caller([folder / "call"], inputs, like, folder)


def under_qemu(executable, inputs, like, folder):
    executable.export_library(folder / "model.so")
    command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", BUILT / "bin/arm_caller"]
    return through_caller(command, inputs, like, folder)


def under_wine(executable, inputs, like, folder):
    executable.export_library(folder / "model.dll")
    return through_caller(["wine", BUILT / "tests/caller.exe"], inputs, like, folder)


def array_for(dtype):
    kind = {"i": "Int", "f": "Float" if dtype.itemsize > 2 else "Uint"}.get(dtype.kind, "Uint")
    big = "Big" if dtype.itemsize == 8 and kind != "Float" else ""
    return f"{big}{kind}{8 * dtype.itemsize}Array"


def under_node(executable, inputs, like, folder):
    executable.export_library(folder / "model.wasm")
    request = [
        (name, array_for(x.dtype), x.shape, base64.b64encode(x.tobytes()).decode())
        for name, x in inputs.items()
    ]
    command = ["node", ROOT / "tests/python/support/call_module.mjs", "model.mjs"]
    reply = json.loads(
        subprocess.check_output(command, input=json.dumps(request).encode(), cwd=folder)
    )
    if isinstance(reply, str):
        raise RefusalError(reply)
    return {
        name: np.frombuffer(base64.b64decode(text), like[name].dtype).reshape(shape)
        for name, shape, text in reply
    }


def in_process(executable, inputs, like, folder):
    return executable.jit().run(inputs)
