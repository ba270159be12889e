"""The wheel's `ingot` command. It stands outside the package, so that it starts quickly."""

import os
import sys


def main() -> None:
    if sys.argv[1:2] in (["generate"], ["chat"], ["serve"]):
        from ingot.generate.__main__ import main as run_language_model

        sys.exit(run_language_model())
    folder = os.path.join(os.path.dirname(__file__), "ingot", "bin")
    # Without /proc, only this tells the loader where the program is, and so its libraries.
    environment = os.environ | {"LD_ORIGIN_PATH": folder, "INGOT_PYTHON": sys.executable}
    os.execve(os.path.join(folder, "ingot"), ["ingot", *sys.argv[1:]], environment)
