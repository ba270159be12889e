"""Times kernels beside Numba's, which are made from the same loops, and Ingot's own operators."""

import itertools
import math
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import onnx.parser

import ingot
from bench import measure, tables

Vector: Any = ingot.Buffer.__class_getitem__((("n",), "float32"))
Square: Any = ingot.Buffer.__class_getitem__((("n", "n"), "float32"))
Image: Any = ingot.Buffer.__class_getitem__((("h", "w"), "float32"))
Matrix512: Any = ingot.Buffer.__class_getitem__(((512, 512), "float32"))
Features: Any = ingot.Buffer.__class_getitem__(((1, 64, 56, 56), "float32"))
Filters: Any = ingot.Buffer.__class_getitem__(((64, 64, 3, 3), "float32"))
THIRD = np.float32(1 / 3)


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


def blur(x: Image, y: Image) -> None:
    h, w = x.shape
    rows = ingot.alloc_buffer((h, w))
    for i in range(h):
        for j in range(1, w - 1):
            rows[i, j] = (x[i, j - 1] + x[i, j] + x[i, j + 1]) * THIRD
    for i in range(1, h - 1):
        for j in range(1, w - 1):
            y[i, j] = (rows[i - 1, j] + rows[i, j] + rows[i + 1, j]) * THIRD


def blur_for_numba(x: Any, y: Any, rows: Any) -> None:
    """Its loops count from 0, which spares it the tests for negative indices."""
    h, w = x.shape
    for i in numba.prange(h):
        for j in range(w - 2):
            rows[i, j + 1] = (x[i, j] + x[i, j + 1] + x[i, j + 2]) * THIRD
    for i in numba.prange(h - 2):
        for j in range(w - 2):
            y[i + 1, j + 1] = (rows[i, j + 1] + rows[i + 1, j + 1] + rows[i + 2, j + 1]) * THIRD


def MatMul(a: Matrix512, b: Matrix512, c: Matrix512) -> None:
    for i, j, k in ingot.grid(512, 512, 512):
        c[i, j] += a[i, k] * b[k, j]


def Conv(a: Features, b: Filters, c: Features) -> None:
    for o, i, j, channel, r, s in ingot.grid(64, 56, 56, 64, 3, 3):
        if 1 <= i + r <= 56 and 1 <= j + s <= 56:
            c[0, o, i, j] += a[0, channel, i + r - 1, j + s - 1] * b[o, channel, r, s]


def arrays(count: int, *shape: int) -> list[Any]:
    return [np.random.default_rng(i).standard_normal(shape, dtype=np.float32) for i in range(count)]


def race_blurs(threads: int) -> list[str]:
    """Numba gets the best of its options, and is timed with and without making the middle image."""
    [x] = arrays(1, 2160, 3840)
    y, expected, kept = (np.zeros_like(x) for _ in range(3))
    plain = ingot.kernel(blur)
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cpus[:threads])  # The tuner uses all that it may.
    tuned = plain.tune(x, y, seconds=20)
    os.sched_setaffinity(0, cpus)
    calls: dict[str, Callable[[], object]] = {
        "in order": partial(ingot.build(plain.in_order()).load(threads)["blur"], x, y),
        "tuned": partial(ingot.build(tuned).load(threads)["blur"], x, y),
    }
    numba.set_num_threads(threads)
    for parallel, fastmath in itertools.product([False, True], repeat=2):
        theirs = numba.njit(blur_for_numba, parallel=parallel, fastmath=fastmath)
        calls[f"kept {parallel} {fastmath}"] = partial(theirs, x, expected, kept)
        calls[f"new {parallel} {fastmath}"] = partial(
            lambda function: function(x, expected, np.empty_like(x)), theirs
        )
        theirs(x, expected, kept)
    calls["tuned"]()
    if not measure.relative_error([y], [expected]) <= measure.TOLERANCE:
        raise RuntimeError("the results of the blur differ")
    ms = measure.median_milliseconds(calls, 4)
    best = [min(t for name, t in ms.items() if name.startswith(kind)) for kind in ("new", "kept")]
    times = (f"{t:.2f}" for t in (ms["in order"], ms["tuned"], *best))
    return [str(threads), *times, *(f"{t / ms['tuned']:.2f}×" for t in best), tuned.schedule]


def race_operator(title: str, function: Callable[..., None], attributes: str = "") -> list[str]:
    """Both are the only node of a model, whose weights are constant."""
    a, b, _ = (list(x.shape) for x in function.__annotations__.values() if x)
    [x], [_, weights] = arrays(1, *a), arrays(2, *b)
    calls = {}
    for node in f"my.{function.__name__}", f"{function.__name__}{attributes}":
        model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21, "my": 1]>
            g (float{a} a, float{b} b) => (float{a} c) {{ c = {node}(a, b) }}""")
        ops = [ingot.kernel(function)] * node.startswith("my.")
        built = ingot.build(model, ops=ops, constants={"b": weights})
        calls[node] = partial(built.load(1)["main"], x)
    if not measure.relative_error(*([call()] for call in calls.values())) <= measure.TOLERANCE:
        raise RuntimeError(f"the results of {title} differ")
    kernel, own = measure.median_milliseconds(calls, 4).values()
    return [title, f"{kernel:.2f}", f"{own:.2f}", f"{kernel / own:.2f}×"]


def on_one_thread(function: Callable[..., None]) -> Callable[..., Any]:
    return ingot.build(ingot.kernel(function)).load(1)[function.__name__]


def race(title: str, function: Callable[..., None], *arguments: Any) -> list[str]:
    kernels, first_ms, results = {}, [], []
    for name, make in {"Ingot": on_one_thread, "Numba": numba.njit}.items():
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

    header = ["1 thread", "as a kernel, ms", "Ingot's operator, ms", "ratio"]
    rows = [
        race_operator("matmul, 512×512", MatMul),
        race_operator("3×3 convolution, 64×56×56", Conv, "<pads = [1, 1, 1, 1]>"),
    ]
    print("\n" + tables.table(header, rows))

    header = ["4K blur, threads", "as written, ms", "tuned, ms", "Numba, ms", "with a kept buffer"]
    rows = [race_blurs(threads) for threads in sorted({1, len(os.sched_getaffinity(0))})]
    print("\n" + tables.table([*header, "speed-up", "with a kept buffer", "schedule"], rows))


if __name__ == "__main__":
    main()
