"""How fast threads can read memory, by a loop of C that does nothing else."""

import ctypes
import functools
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

_SOURCE = """
typedef long line __attribute__((vector_size(64), aligned(8)));
void read_lines(const line* lines, long count, line* result) {
  line all = {0};
  for (long i = 0; i < count; ++i) all ^= lines[i];
  *result = all;
}
"""


@functools.cache
def _reader() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O2", "-march=native", "-shared", "-fPIC", "-o", f"{folder}/read.so"]
        subprocess.run(["cc", *flags, "-x", "c", "-"], input=_SOURCE, text=True, check=True)
        return ctypes.CDLL(f"{folder}/read.so").read_lines


@functools.cache
def _gigabyte() -> Any:
    """It starts at a cache line."""
    more = np.ones(2**30 + 64, np.uint8)
    return more[-more.ctypes.data % 64 :][: 2**30]


def _read(part: Any) -> None:
    _reader()(part.ctypes, ctypes.c_long(part.size // 64), ctypes.create_string_buffer(64))


def bandwidth(threads: int) -> float:
    """Bytes a second: the median of three passes over a gigabyte."""
    parts = _gigabyte().reshape(threads, -1)
    _reader()
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(3):
            start = time.perf_counter()
            list(pool.map(_read, parts))
            times.append(time.perf_counter() - start)
    return float(parts.nbytes / sorted(times)[1])
