"""Times kernels beside Numba's, which are made from the same functions."""

import math
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

import ingot
from bench import measure, tables

Vector: Any = ingot.Buffer.__class_getitem__((("n",), "float32"))
Square: Any = ingot.Buffer.__class_getitem__((("n", "n"), "float32"))


def saxpy(a: np.float32, x: Vector, y: Vector) -> None:
    for i in range(len(x)):
        y[i] = a * x[i] + y[i]


def stencil(a: Square, b: Square) -> None:
    for i in range(1, len(a) - 1):
        for j in range(1, len(a) - 1):
            b[i, j] = np.float32(0.2) * (
                a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]
            )


def softmax(x: Square, y: Square) -> None:
    for i in range(len(x)):
        largest = x[i, 0]
        for j in range(len(x)):
            largest = max(largest, x[i, j])
        total = np.float32(0)
        for j in range(len(x)):
            y[i, j] = math.exp(x[i, j] - largest)
            total += y[i, j]
        for j in range(len(x)):
            y[i, j] /= total


def matmul(a: Square, b: Square, c: Square) -> None:
    for i in range(len(a)):
        for j in range(len(a)):
            total = np.float32(0)
            for k in range(len(a)):
                total += a[i, k] * b[k, j]
            c[i, j] = total


def race(title: str, function: Callable[..., None], *arguments: Any) -> list[str]:
    kernels, first_ms, results = {}, [], []
    for name, make in {"Ingot": ingot.kernel, "Numba": numba.njit}.items():
        copies = [x.copy() for x in arguments]
        start = time.perf_counter()
        kernels[name] = make(function)
        kernels[name](*copies)
        first_ms.append(1e3 * (time.perf_counter() - start))
        results.append(copies[-1:])
    if not measure.relative_error(*results) <= measure.TOLERANCE:
        raise RuntimeError(f"the results of {title} differ")
    calls = {name: (lambda kernel=kernel: kernel(*arguments)) for name, kernel in kernels.items()}
    ours, theirs = measure.median_milliseconds(calls, 4).values()
    return [
        title,
        f"{1e3 * ours:.1f}",
        f"{1e3 * theirs:.1f}",
        f"{theirs / ours:.2f}×",
        *(f"{ms:.0f}" for ms in first_ms),
    ]


def main() -> None:
    def arrays(count: int, *shape: int) -> list[Any]:
        return [
            np.random.default_rng(i).standard_normal(shape, dtype=np.float32) for i in range(count)
        ]

    # Neither's start-up is to count against its first kernel.
    for make in ingot.kernel, numba.njit:
        make(saxpy)(np.float32(1), *arrays(2, 1))
    rows = [
        race("saxpy, 100,000", saxpy, np.float32(1e-3), *arrays(2, 100_000)),
        race("saxpy, 10,000,000", saxpy, np.float32(1e-3), *arrays(2, 10_000_000)),
        race("5-point stencil, 1000×1000", stencil, *arrays(2, 1000, 1000)),
        race("row softmax, 1000×1000", softmax, *arrays(2, 1000, 1000)),
        race("matmul, 300×300", matmul, *arrays(3, 300, 300)),
    ]
    header = [
        "1 thread",
        "Ingot, µs",
        f"Numba {numba.__version__}, µs",
        "speed-up",
        "first call, ms",
        "Numba's, ms",
    ]
    print(tables.table(header, rows))


if __name__ == "__main__":
    main()
