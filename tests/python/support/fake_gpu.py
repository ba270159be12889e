"""Programs that find the emulated CUDA device of tests/fake_cuda."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

_START = """
    import numpy as np, ingot, pathlib, pytest
    def calls(log=pathlib.Path("log")):
        lines = log.read_text().splitlines()
        log.write_text("")
        return lines
    def names():
        return [x.split()[0] for x in calls()]
"""


class FakeGpu:
    def __init__(self, program):
        self._program = program
        self.folder = program.resolve().parents[1] / "fake_cuda"

    def environment(self, has_nvrtc=True, **settings):
        folders = [self.folder, *[self.folder / "nvrtc"] * has_nvrtc]
        return {
            **os.environ,
            "LD_LIBRARY_PATH": ":".join(
                map(str, [*folders, os.environ.get("LD_LIBRARY_PATH", "")])
            ),
            # The real driver could not load what is compiled here.
            "INGOT_CACHE_SIZE": "0",
            "FAKE_CUDA_LOG": "log",
            **{f"FAKE_CUDA_{name}": str(x) for name, x in settings.items()},
        }

    def compile(self, model, target="sm_90"):
        Path("model.onnx").write_bytes(model.SerializeToString())
        command = [self._program, "compile", "model.onnx", "--target", target, "-o", "model.so"]
        subprocess.run(command, env=self.environment(), check=True)

    def run(self, script, variables=(), **settings):
        """In the script, `calls()` gives what the driver was asked since the last time."""
        text = textwrap.dedent(_START) + textwrap.dedent(script)
        environment = self.environment(**settings) | dict(variables)
        subprocess.run([sys.executable, "-c", text], env=environment, check=True)
