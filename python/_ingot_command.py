"""The wheel's `ingot` command. It stands outside the package, so that it imports none of that."""

import os
import sys


def main() -> None:
    folder = os.path.join(os.path.dirname(__file__), "ingot", "bin")
    # Without /proc, only this tells the loader where the program is, and so its libraries.
    environment = os.environ | {"LD_ORIGIN_PATH": folder}
    os.execve(os.path.join(folder, "ingot"), ["ingot", *sys.argv[1:]], environment)
