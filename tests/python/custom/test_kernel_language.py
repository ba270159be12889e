"""Calls, tables, sizes and loops give what plain Python gives."""

import collections
import functools
import math
import random
import re
import runpy

import numpy as np
import pytest

import ingot
from ingot import Buffer
from small_kernels import Matrix, Vector, saxpy, softmax

Integers = Buffer[("n",), "int32"]
Log = Buffer[64, "int64"]

TAPS = [0.25, 0.5, 0.25]
SQUARES = tuple(i * i - 50 for i in range(300))
SOBEL = np.float32([[1, 0, -1], [2, 0, -2], [1, 0, -1]])
Neighbour = collections.namedtuple("Neighbour", "step weight")
NEIGHBOURS = (Neighbour(-1, 0.5), Neighbour(0, 2.0), Neighbour(1, 0.25))
STRIDED = np.arange(40, dtype=">i4")[::-2]

halve, negate = (lambda v: v / 2), (lambda v: -v)


def square(v):
    return v * v


def clamp(v, low=-1, *, high=1):
    if v < low:
        return low
    if v > high:
        return high
    return v


def sort2(a, b):
    if a > b:
        return b, a
    return a, b


def first_above(x, limit):
    for i, v in enumerate(x):
        if v > limit:
            return i
    return -1


def gcd(a, b):
    while True:
        if b == 0:
            return a
        a, b = b, a % b


def weighted(x, i, weights=None, mode="plain"):
    if weights is None:
        return x[i]
    return x[i] * weights[i] if mode == "plain" else x[i] - weights[i]


def twice(f, *operands):
    return f(f(*operands))


def doubled(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return 2 * function(*arguments, **keywords)

    return wrapper


@doubled
def successor(v):
    v += 1
    return v


class Line:
    slope = 3

    def at(self, v):
        return self.slope * v + int(-2.5) + math.trunc(0.5)


LINE = Line()


def running_sums(x):
    sums = ingot.alloc_buffer(len(x) + 1)
    for i in range(len(x)):
        sums[i + 1] = sums[i] + x[i]
    return sums


@ingot.kernel
def scalar_helpers(x: Vector, y: Vector):
    for i in ingot.parallel(len(x)):
        low, high = sort2(x[i], square(y[i]))
        y[i] = clamp(low) + clamp(high, high=3, low=0.5) + halve(negate(successor(low)))


@ingot.kernel
def helpers_with_loops(x: Vector, k: Integers, out: Buffer[("n", 4), "float32"]):
    sums = running_sums(x)
    for i in ingot.parallel(len(x)):
        out[i, 0] = first_above(x, x[i])
        out[i, 1] = gcd(abs(k[i]), 12)
        out[i, 2] = weighted(x, i) + weighted(x, i, k) + weighted(x, i, mode="less", weights=x)
        out[i, 3] = LINE.at(sums[i + 1])


@ingot.kernel
def inner_functions(x: Vector, y: Vector):
    offset = 1.0

    def shifted(v, by=offset):
        if v > 0:
            return v + offset
        return v - by

    for i in range(len(x)):
        offset += 1
        y[i] = twice(shifted, x[i]) + twice(lambda v: v * x[i], 2.0)  # noqa: B023


def note(log, value):
    """Its calls show their order."""
    log[0] += 1
    log[1 + log[0] % 63] += value * log[0]
    return value


def bump(log):
    log[0] += 1


@ingot.kernel
def order_of_effects(k: Integers, log: Log):
    log[0] = 0
    for i in range(min(len(k), 5)):
        log[1] += log[0] + note(log, 1) * log[0]
        log[note(log, 2)] = log[0] + note(log, 3)
        log[note(log, 4)] += note(log, 5)
        log[log[0] % 7 + 1] -= note(log, 6)
        if (k[i] > 0 and note(log, 7) > k[i]) or not note(log, k[i]):
            bump(log)
        log[5] = note(log, 8) if k[i] % 2 else note(log, 9)
        log[6] += log[0] < note(log, k[i]) + 20 < note(log, 21) + log[0]
        a, b = (log[0], note(log, 10)) if k[i] else (note(log, 11), log[0])
        log[7] += a - b + clamp(log[0], high=note(log, 40), low=log[0] - 3)
        steps = 0
        while steps < 3 and note(log, steps) != k[i]:
            steps += 1
            if steps == 2:
                continue
            bump(log)
        if note(log, 50) > steps:
            steps = note(log, 50)


@ingot.kernel
def guarded_reads(x: Vector, y: Vector):
    for i in range(len(x)):
        y[i] = clamp(x[i - 1]) if i > 0 else 0
        if i + 1 < len(x) and square(x[i + 1]) > 1:
            y[i] += 1


@ingot.kernel
def spread(x: Vector, y: Buffer["2 * n", "float32"], fill: float = 0.5):
    if len(x) == 3:
        return
    seen = ingot.alloc_buffer(len(x))
    for i in ingot.parallel(len(x)):
        seen[i] += x[i] * TAPS[i % 3]
        y[2 * i], y[2 * i + 1] = seen[i], fill


@ingot.kernel
def calls_kernels(x: Matrix, y: Matrix, z: Buffer[("n", "m + m"), "float32"]):
    for i in ingot.parallel(len(x)):
        row = ingot.alloc_buffer(x.shape[1])
        saxpy(i, x[i], row)
        saxpy(y=y[i], x=row, a=0.5)
        spread(row, z[i])
    for row in y:
        saxpy(2, row, row)


@ingot.kernel
def tables(x: Vector, k: Integers, y: Buffer[("n", 6), "float32"]):
    signs = [1, -1]
    ramp = np.array([[1, 2], [3, 4]], np.float32)
    for i in range(len(x)):
        y[i, 0] = SQUARES[k[i] + 200] * signs[i % 2] + SQUARES[-1] + STRIDED[i % len(STRIDED)]
        y[i, 1] = x[i] * TAPS[abs(k[i]) % 3] + ramp[i % 2][k[i] & 1] + (7, 8, 9)[i % 3]
        for r, c in ingot.grid(*SOBEL.shape):
            y[i, 2] += SOBEL[r, c] * x[(i + r + 2 * c) % len(x)] + SOBEL[1][c] + SOBEL[r, -1]
        for step, weight in NEIGHBOURS:
            if 0 <= i + step < len(x):
                y[i, 3] += weight * x[i + step]
        y[i, 4] = (x[i], k[i], i)[i % 3] + y.shape[i % 2] + NEIGHBOURS[1].weight
        y[i, 5] = weighted(SOBEL[i % 3], 0, TAPS)


@ingot.kernel
def iteration(x: Matrix, v: Vector, pairs: Buffer[("n", 2), "float32"], out: Buffer[5, "float32"]):
    for i, row in enumerate(x):
        for j, value in enumerate(reversed(row), start=1):
            v[i] = v[i] / 2 + j * value
    for i in reversed(range(1, len(v), 2)):
        out[0] = out[0] / 2 + v[i]
    for (a, b), c, tap in zip(pairs, v, TAPS, strict=False):
        out[1] += (a - b) * c * tap
    for value in v:
        if value > 1:
            break
        out[2] += 1
    best = (0.0, 0)
    for i, value in enumerate(v):
        if value > best[0]:
            best = (value, i)
    for _ in ():
        out[3] = 0
    out[3], out[4] = best


@ingot.kernel
def sizes(
    x: Buffer["n + 2", "float32"],
    f: Buffer["k", "float32"],
    y: Buffer["max(n - k + 3, 0)", "float32"],
    half: Buffer["(n + 2) // 2", "float32"],
):
    for i, j in ingot.grid(len(y), len(f)):
        y[i] += x[i + j] * f[j]
    for i in range(len(half)):
        half[i] = x[2 * i + 1]


@ingot.kernel
def calls_sizes(x: Buffer["n + 2", "float32"], y: Vector, half: Buffer["n // 2 + 1", "float32"]):
    sizes(x, np.float32(TAPS), y, half)


KERNELS = [
    scalar_helpers,
    helpers_with_loops,
    inner_functions,
    order_of_effects,
    guarded_reads,
    calls_kernels,
    tables,
    iteration,
    sizes,
    calls_sizes,
]


@pytest.fixture(scope="module", params=["host", "c"])
def module(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", "cc -Wall -Wextra -Wpedantic -Werror")
        return ingot.compile(KERNELS, request.param).jit()


def arguments_for(kernel, **dims):
    """Quarters, whose sums are exact in any order."""
    draw = np.random.default_rng(0).integers
    buffers = [x.annotation for x in kernel._signature.parameters.values()]
    shapes = [[eval(str(size), dims) for size in x.shape] for x in buffers]
    return [
        (draw(-9, 10, shape) / (4 if x.dtype.kind == "f" else 1)).astype(x.dtype)
        for x, shape in zip(buffers, shapes, strict=True)
    ]


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_a_kernel_gives_what_python_gives(module, kernel):
    for n, m, k in (0, 2, 1), (1, 3, 5), (7, 0, 3), (37, 9, 2):
        ours, theirs = (arguments_for(kernel, n=n, m=m, k=k) for _ in range(2))
        module[kernel.name](*ours)
        kernel.__wrapped__(*theirs)
        for actual, expected in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(actual, expected, err_msg=f"n={n}")


def dot(a, b):
    total = 0.0
    for u, v in zip(a, b, strict=True):
        total += u * v
    return total


@ingot.kernel
def projected(x: Buffer[("n", 3), "float32"], y: Buffer[("n", 3), "float32"]):
    for i, j in ingot.grid(*y.shape):
        y[i, j] = clamp(dot(x[i], SOBEL[j]))


@ingot.kernel
def gram(x: Matrix, y: Buffer[("n", "n"), "float32"]):
    for i, j in ingot.grid(*y.shape):
        y[i, j] = clamp(dot(x[i], x[j]), high=20)


@pytest.mark.parametrize(
    ("kernel", "sign"),
    [
        (gram, "matmul"),
        (projected, "matmul"),
        (scalar_helpers, "vectors"),
        (guarded_reads, "vectors"),
    ],
    ids=lambda x: getattr(x, "name", ""),
)
def test_helpers_and_tables_keep_the_fast_schedules(kernel, sign, tmp_path, ingot_cli):
    ingot.compile(kernel).export_library(tmp_path / "k.so")
    report = ingot_cli("inspect", tmp_path / "k.so", "--json").stdout
    assert re.search(f'"schedule": "[^"]*{sign}', report)
    ours, theirs = (arguments_for(kernel, n=19, m=33) for _ in range(2))
    kernel(*ours)
    kernel.__wrapped__(*theirs)
    np.testing.assert_array_equal(ours[1], theirs[1])


def test_outer_values_are_those_at_the_definition():
    table, gain = np.float32([1, 2]), 3

    @ingot.kernel
    def inner(x: Buffer[2, "float32"]):
        for i in range(2):
            x[i] += table[i] * gain

    table[:], gain = 10, 100

    @ingot.kernel
    def outer(x: Buffer[2, "float32"]):
        inner(x)
        x[0] += table[0] * gain

    table[:] = 0
    outer(x := np.zeros(2, np.float32))
    assert x.tolist() == [1003, 6]


def test_a_kernel_calls_an_earlier_one_of_its_class():
    @ingot.module
    class Layers:
        @ingot.kernel
        def normalize(x: Matrix, y: Matrix):
            softmax(x, y)

        @ingot.kernel
        def twice(x: Matrix, y: Matrix):
            between = ingot.alloc_buffer(x.shape)
            Layers.normalize(x, between)
            Layers.normalize(between, y)

    x = np.float32([[0, 1, 2], [3, 3, 0]])
    ingot.compile(Layers)["twice"](x, y := np.zeros_like(x))
    for _ in range(2):
        x = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    np.testing.assert_allclose(y, x, rtol=1e-6)


def checked_root(v):
    if v < 0:
        raise ValueError("negative")
    return math.sqrt(v)


@ingot.kernel
def may_fail(x: Vector, y: Buffer["m", "float32"], z: Buffer["m + 1", "float32"], at: int):
    z[0] = TAPS[at]
    z[0] = weighted(x, at) + checked_root(x[0])
    saxpy(1, x, y)


@pytest.mark.parametrize(
    ("x", "m", "length", "at", "message"),
    [
        ([1, 2], 2, 3, 3, r"kernel 'may_fail': `TAPS\[at\]` is out of range"),
        ([1, 2], 2, 3, -1, r"`TAPS\[at\]` is out of range"),
        ([1, 2], 2, 3, 2, r"kernel 'may_fail', in 'weighted': `x\[i\]` is out of range"),
        ([-1, 2], 2, 3, 0, r"in 'checked_root': `raise ValueError\('negative'\)` is reached"),
        ([1, 2], 3, 4, 0, r"`saxpy\(1, x, y\)` needs a size of n on axis 0 of 'y'"),
        ([1, 2], 2, 2, 0, r"'z' must have the shape \[m \+ 1\].*m=2"),
    ],
)
def test_a_failure_names_its_cause(x, m, length, at, message):
    with pytest.raises(ingot.UserError, match=message):
        may_fail(np.float32(x), np.zeros(m, np.float32), np.zeros(length, np.float32), at)


def test_a_size_that_overflows_fits_nothing():
    @ingot.kernel
    def flatten(x: Buffer[("a", "b", 0), "int8"], y: Buffer["a * a * b * b", "int8"]):
        y[0] = 1

    with pytest.raises(ingot.UserError, match="must have the shape"):
        flatten(np.zeros((1 << 16, 1 << 16, 0), np.int8), np.zeros(0, np.int8))


def random_program(seed):
    """Helpers that write a buffer, in every kind of expression and statement."""
    draw = random.Random(seed)

    def expression(level, depth=2):
        if depth == 0:
            return draw.choice(["a", "b", "2", "x[0]", "x[a % 4]"])
        p, q, r = (expression(level, draw.randrange(depth)) for _ in range(3))
        forms = [f"{p} - {q}", f"{p} if {q} % 2 else {r}", f"int({p} < {q} <= {r})", f"x[{p} % 4]"]
        forms += [f"1 if {p} > 2 and {q} or not {r} else 3", f"({p}, {q}, 5)[{r} % 3]"]
        forms += [f"h{draw.randrange(level)}(x, b={p}, a={q})" for _ in range(3 * bool(level))]
        return f"({draw.choice(forms)})"

    def block(level, depth, jumps):
        lines = []
        for _ in range(2):
            p, q, name = expression(level), expression(level), draw.choice("ab")
            forms = [f"{name} = {p} % 9", f"x[{p} % 4] = {q} % 9", f"x[{p} % 4] ^= {q} % 8"]
            forms += [f"a, b = {p} % 7, {q} % 5", f"if {p} > 3: {draw.choice(jumps).format(q)}"]
            heads = [f"if {p} > 1:", f"for _ in range({p} % 3):", f"while more(x) and {p} % 3:"]
            line = draw.choice(forms + heads * depth)
            lines.append(line)
            if line in heads:
                inner = jumps if line == heads[0] else [*jumps, "break", "continue"]
                lines += ["    " + x for x in block(level, depth - 1, inner)]
        return lines

    text = "import ingot\ndef more(x):\n    x[4] += 1\n    return x[4] < 14\n"
    for level in range(2):
        lines = [*block(level, 1, ["return {}"]), f"return {expression(level)}"]
        text += "\n    ".join([f"def h{level}(x, a, b):", *lines]) + "\n"
    head = f"@ingot.kernel\ndef f{seed}(x: ingot.Buffer[5, 'int64'], a: int, b: int):"
    return text + "\n    ".join([head, *block(2, 1, ["return"]), "x[0] += a - b"])


def test_random_helpers(tmp_path, seeds=range(4)):
    for seed in seeds:
        (path := tmp_path / f"{seed}.py").write_text(random_program(seed))
        kernel = runpy.run_path(str(path))[f"f{seed}"]
        for a, b, *x in np.random.default_rng(seed).integers(0, 9, (20, 7)).tolist():
            kernel(actual := np.array(x), a, b)
            kernel.__wrapped__(x, a, b)
            assert actual.tolist() == x, path.read_text()
