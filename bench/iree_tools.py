"""Compiling and calling a module with IREE, which the benchmarks of MLIR compare with."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import iree.runtime

IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-llvmcpu-stack-allocation-limit=1048576",
]
# None of these wins on every model, or even compiles each, so IREE is judged by its best.
IREE_VARIANTS = [[], ["--iree-opt-level=O3"], ["--iree-opt-level=O3", "--iree-opt-data-tiling"]]


def seconds_to_run(program: str, *arguments: str | Path) -> float:
    start = time.perf_counter()
    command = [Path(sys.executable).with_name(program), *arguments]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def load_iree(artifact: Path, leaves: list[Any], entry: str = "main") -> Callable[[], Any]:
    config = iree.runtime.Config("local-task" if len(os.sched_getaffinity(0)) > 1 else "local-sync")
    module = iree.runtime.VmModule.mmap(config.vm_instance, str(artifact))
    function = iree.runtime.load_vm_module(module, config)[entry]
    resident = [iree.runtime.asdevicearray(config.device, x) for x in leaves]
    return lambda: function(*resident)
