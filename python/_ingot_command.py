"""The wheel's `ingot` command. It stands outside the package, so that it imports none of that."""

import os
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "ingot", "bin", "ingot")
    os.execv(program, ["ingot", *sys.argv[1:]])
