"""The packed `ingot` and its tests, as commands."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np


class Program:
    def __init__(self, pack: Path, device: str) -> None:
        self.pack, self.device = pack, device
        libraries = f"{pack / 'lib'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
        self.environment = os.environ | {"LD_LIBRARY_PATH": libraries, "INGOT_CACHE_SIZE": "0"}

    def __call__(
        self, *arguments: object, program: str = "ingot", under: Sequence[str] = (), **settings: str
    ) -> str:
        command = [str(x) for x in (*under, self.pack / "bin" / program, *arguments)]
        done = subprocess.run(
            command, env=self.environment | settings, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise AssertionError(done.stdout + done.stderr)
        return done.stdout

    def run(self, model: Path, inputs: Path, *flags: object) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            outputs = Path(folder, "outputs.npz")
            self(
                "run",
                model,
                "--device",
                self.device,
                "--inputs",
                inputs,
                "--outputs",
                outputs,
                *flags,
            )
            return dict(np.load(outputs))
