"""A fake CUDA driver, which runs the kernels' source on the host."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import ingot

FAKE = Path(__file__).parents[1] / "gpu" / "fake_cuda"


class FakeGpu:
    def __init__(self, driver_folder):
        flags = ["-shared", "-fPIC", "-w", "-o", driver_folder / "libcuda.so.1"]
        subprocess.run(["gcc", FAKE / "driver.c", *flags], check=True)
        self.environment = os.environ | {
            "LD_LIBRARY_PATH": f"{driver_folder}:{os.environ.get('LD_LIBRARY_PATH', '')}",
            "FAKE_CUDA_LOG": "log",
            "FAKE_CUDA_KERNELS": "./kernels.so",
        }

    def compile(self, model, target="sm_90"):
        ingot.compile(model, target, dump_to="dump").export_library("model.so")
        source = Path("dump/kernels.cu").read_text()
        for name in re.findall(r" (k\d+)\(", source):
            source += f'extern "C" const Kernel launch_{name} = launcher<{name}>({name});\n'
        flags = ["-std=c++20", "-shared", "-fPIC", "-w", "-include", FAKE / "kernels.hpp"]
        flags += ["-DHAS_WGMMA"] if target.startswith("sm_90") else []
        subprocess.run(
            ["g++", *flags, "-x", "c++", "-", "-o", "kernels.so"],
            input=source,
            text=True,
            check=True,
        )

    def run(self, script, path=None, **settings):
        """`calls()` gives what the driver was asked since the last time."""
        start = """
            import numpy as np, ingot, pathlib, pytest
            def calls(log=pathlib.Path("log")):
                lines = log.read_text().splitlines()
                log.write_text("")
                return lines
            def names():
                return [x.split()[0] for x in calls()]
        """
        environment = self.environment | {f"FAKE_CUDA_{k}": str(v) for k, v in settings.items()}
        environment |= {"PYTHONPATH": path} if path else {}
        text = textwrap.dedent(start) + textwrap.dedent(script)
        subprocess.run([sys.executable, "-c", text], env=environment, check=True)
