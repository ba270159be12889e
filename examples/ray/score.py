"""Scores a Parquet data set with Ray Data: python score.py MODEL INPUT OUTPUT

Each input of the model is a column, and each output becomes one. The model is compiled once, here,
and the workers get it by pickle. If their CPUs differ from this one, list them all in --target.
"""

import argparse
from typing import Any

import numpy as np
import ray

import ingot


class Scorer:
    def __init__(self, executable: ingot.Executable) -> None:
        self.module = executable.mod.load(1)  # Ray gives each worker one CPU.

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        inputs = {x.name: np.stack(batch[x.name]).astype(x.dtype) for x in self.module.inputs}
        return batch | self.module.run(inputs)


def score(model: str, source: str, destination: str, workers: int, target: str = "host") -> None:
    executable = ingot.compile(model, target)
    # Ray replaces a worker that dies, and scores its batches again.
    scored = ray.data.read_parquet(source).map_batches(
        Scorer,
        fn_constructor_args=(executable,),
        batch_size=256,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=1,
    )
    scored.write_parquet(destination)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "input", "output"):
        parser.add_argument(name)
    parser.add_argument("--workers", type=int, default=1, help="leave a CPU to read and write")
    parser.add_argument("--target", default="host")
    flags = parser.parse_args()
    score(flags.model, flags.input, flags.output, flags.workers, flags.target)


if __name__ == "__main__":
    main()
