import argparse
import json
import sys
import tempfile
from pathlib import Path

from bench import gpu
from bench.gpu import checks
from bench.gpu.program import Program
from bench.gpu.race import PRECISIONS, Row, race

MODELS = ("ResNet-50", "BERT-base", "ViT-B/16")
PARTS = ("tests", "sanitizers", "benchmarks")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev gpu", description=gpu.__doc__)
    parser.add_argument("pack", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--device", choices=["cuda", "opencl"], default="cuda")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=["float16"])
    arguments = parser.parse_args()
    ingot = Program(arguments.pack.resolve(), arguments.device)
    print(ingot("devices"))
    if arguments.device not in [x["device"] for x in json.loads(ingot("devices", "--json"))]:
        sys.exit(f"This machine has no {arguments.device} device.")

    has_passed = True
    with tempfile.TemporaryDirectory() as scratch:
        if "tests" in arguments.only:
            has_passed &= checks.test(ingot, Path(scratch))
        if "sanitizers" in arguments.only and arguments.device == "cuda":
            has_passed &= checks.sanitize(ingot)
        if "benchmarks" in arguments.only:
            rows = [
                Row(name, batch, precision)
                for precision in arguments.precisions
                for name in arguments.models
                for batch in arguments.batches
            ]
            race(ingot, rows, Path(scratch))
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
