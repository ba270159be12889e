"""Kernels give what the same function gives in plain Python, on both targets."""

import math

import ml_dtypes
import numpy as np
import pytest

import ingot
from ingot import Buffer
from small_kernels import Matrix, Vector, saxpy, softmax

Integers = Buffer[("n",), "int32"]
SCALE = 3
AS_WRITTEN = {"disabled_passes": ["raise-kernels"]}


@ingot.kernel
def stencil(a: Matrix, b: Matrix):
    n, m = a.shape
    for i in ingot.parallel(1, n - 1):
        for j in range(1, m - 1):
            b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i][j - 1] + a[i][j + 1]) - a[i, j]


@ingot.kernel
def matmul(a: Matrix, b: Buffer[("m", "k"), "float32"], c: Buffer[("n", "k"), "float32"]):
    for i, j in ingot.grid(*c.shape):
        total = 0.0
        for p in range(a.shape[1]):
            total += a[i, p] * b[p, j]
        c[i, j] = total


@ingot.kernel
def carried_through_memory(x: Vector, y: Vector):
    for i in range(1, len(x)):
        x[i] += x[i - 1]
    for i in range(len(y) - 1, 0, -1):
        y[i - 1] = y[i] / 2 + x[i]
    for i in range(0, len(x) - 1, 3):
        x[i], x[i + 1] = x[i + 1], x[i]


@ingot.kernel
def carried_in_variables(x: Vector, y: Vector):
    previous = last = np.float32(0)
    for i in range(len(x)):
        y[i] = previous
        previous = x[i]
    for i in range(len(x)):
        if x[i] > 0:
            last = x[i]
    for i in range(len(x)):
        y[i] += last


@ingot.kernel
def reductions(x: Vector, k: Integers, out: Buffer[6, "float64"]):
    total, product, low, count, backwards, bits = 0.0, 1.0, 9.0, 0, 0.0, 0
    for i in range(len(x)):
        total += x[i]
        low = min(low, x[i])
        backwards = x[i] - backwards
        bits ^= k[i]
        if x[i] > 0 and k[i] != 0:
            count += 1
            product *= 1 + x[i] / 64
    out[0], out[1], out[2], out[3], out[4], out[-1] = total, product, low, count, backwards, bits


@ingot.kernel
def conditions(x: Vector, y: Vector):
    n = len(x)
    for i in range(n):
        left = x[i - 1] if i > 0 else 0
        if i + 2 < n and x[i + 2] > 0:
            value = left
        elif not -1 < x[i] <= 0.5 or i % 5 == 0:
            value = abs(x[i])
        else:
            continue
        y[i] = value * SCALE


@ingot.kernel
def integer_rules(a: Integers, b: Integers, out: Buffer[("n", 6), "int64"]):
    for i in range(len(a)):
        if b[i] != 0:
            out[i, 0], out[i, 1] = a[i] // b[i], a[i] % b[i]
        out[i, 2] = (i - 7) // 3 + (i - 7) % 4
        out[i, 3] = a[i] ** 3 + (a[i] >> 1) + (~b[i] & 5) + (a[i] > b[i])
        out[i, 4] = math.floor(a[i] / 4) + round(b[i] / 2) + int(a[i] / 3)
        out[i, 5] = max(a[i], b[i], i - 3)


@ingot.kernel
def float_division(x: Vector, y: Vector):
    for i in range(len(x)):
        y[i] = x[i] // 0.25 + x[i] % y[i]


@ingot.kernel
def histogram(k: Integers, counts: Buffer[20, "int32"], looked_up: Integers):
    for i in range(len(k)):
        counts[k[i] + 10] += 1
    for i in range(len(k)):
        looked_up[i] = counts[abs(k[i])]


@ingot.kernel
def jumps(k: Integers, steps: Integers):
    for i in range(len(k)):
        if i == 50:
            return
        value = abs(k[i]) + 1
        while True:
            if value == 1:
                break
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            steps[i] += 1
        for j, _ in ingot.grid(3, k[i]):
            if j == 2:
                break
            steps[i] += 100


@ingot.kernel
def counts_from_data(k: Integers, x: Vector, y: Vector, stride: int = 2):
    for i in range(len(x)):
        for j in range(max(i - abs(k[i]), 0), i, stride):
            y[i] += x[j]


@ingot.kernel
def time_steps(x: Vector, weight: "float32"):
    other = ingot.alloc_buffer(x.shape, x.dtype)
    offset = 1
    for step in range(3):
        weight *= 0.5
        for i in ingot.parallel(1, len(x) - 1):
            other[i] = weight * (x[i - 1] + x[i + 1]) + step + offset
        for i in ingot.parallel(len(x)):
            x[i] = other[i]
        offset = step * 2


@ingot.kernel
def narrow_types(a: Buffer["n", "float16"], b: Buffer["n", "bfloat16"], c: Buffer["n", "uint8"]):
    for i in range(len(a)):
        a[i] = a[i] * a[i] + 1
        b[i] = np.float32(b[i]) + c[i]
        c[i] = (c[i] >> 1) + 3


EXACT = [
    saxpy, stencil, matmul, carried_through_memory, carried_in_variables, reductions, conditions,
    integer_rules, float_division, histogram, jumps, counts_from_data, time_steps, narrow_types,
]  # fmt: skip


@pytest.fixture(scope="module", params=["llvm", "x86-64-v2", "c"])
def module(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", "cc -Wall -Wextra -Wpedantic -Werror")
        return ingot.compile([*EXACT, softmax], request.param, **AS_WRITTEN).jit()


def arguments_for(function, sizes, random):
    def argument(info):
        if not info.shape:
            return (
                2
                if info.dtype.kind == "i"
                else 1.5
                if info.dtype == np.float64
                else np.float32(1.5)
            )
        shape = [sizes.get(size, size) for size in info.shape]
        if info.dtype.kind in "iu":
            return random.integers(-9, 10, shape).astype(info.dtype)
        return random.standard_normal(shape).astype(info.dtype)

    return [argument(info) for info in function.inputs]


def compare(kernel, function, sizes, rtol=0):
    ours, theirs = (arguments_for(function, sizes, np.random.default_rng(0)) for _ in range(2))
    assert function(*ours) is None
    kernel.__wrapped__(*theirs)
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(
            np.float64(actual), np.float64(expected), rtol=rtol, err_msg=str(sizes)
        )


@pytest.mark.parametrize("kernel", EXACT, ids=lambda kernel: kernel.name)
def test_a_kernel_gives_the_bits_that_python_gives(module, kernel):
    for n, m, k in (0, 3, 2), (1, 1, 1), (5, 0, 3), (3, 83, 70), (17, 4, 16), (147, 5, 2):
        compare(kernel, module[kernel.name], {"n": n, "m": m, "k": k})


def test_math_functions_are_close(module):
    for n, m in (1, 1), (3, 200), (700, 19):
        compare(softmax, module["softmax"], {"n": n, "m": m}, rtol=1e-6)


def test_a_parallel_loop_of_many_tasks(module):
    compare(time_steps, module["time_steps"], {"n": 70001})


def test_an_extreme_passes_over_nan_as_pythons_does(module):
    x = np.float32([np.nan, 3, np.nan, -2] * 30)
    out = np.zeros(6)
    module["reductions"](x, np.zeros(120, np.int32), out)
    assert out[2] == -2


@pytest.mark.parametrize("shift", [0, 1, 40])
def test_buffers_that_overlap_are_taken_in_order(module, shift):
    ours, theirs = np.arange(200, dtype=np.float32), np.arange(200, dtype=np.float32)
    module["saxpy"](0.5, ours[:100], ours[shift : 100 + shift])
    saxpy.__wrapped__(0.5, theirs[:100], theirs[shift : 100 + shift])
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("kernel", [saxpy, conditions])
def test_a_long_loop_gives_the_same_at_any_alignment(kernel):
    x = np.random.default_rng(0).integers(-9, 9, 2100).astype(np.float32)
    numbers = [0.5] if kernel is saxpy else []
    for start in range(17):
        ours, theirs = np.ones((2, len(x) + 20), np.float32)
        kernel(*numbers, x, ours[start : start + len(x)])
        kernel.__wrapped__(*numbers, x, theirs[start : start + len(x)])
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("kernel", "has_vectors"),
    [
        (saxpy, True),
        (matmul, True),
        (conditions, True),
        (reductions, True),
        (carried_through_memory, False),
        (jumps, False),
    ],
)
def test_only_safe_loops_become_vectors(kernel, has_vectors, tmp_path):
    ingot.compile(kernel, "x86-64-v3", dump_to=tmp_path, **AS_WRITTEN)
    assert ("f32x8" in next(tmp_path.iterdir()).read_text()) == has_vectors


def test_only_an_index_that_is_not_proved_is_checked(tmp_path):
    def checks(kernel):
        """Apart from those that look for an interrupt."""
        ingot.compile(kernel, dump_to=(folder := tmp_path / kernel.__name__), **AS_WRITTEN)
        text = "".join(dump.read_text() for dump in folder.iterdir())
        return text.count("check %") - text.count("goes on")

    assert checks(stencil) == checks(matmul) == 0
    assert checks(risky) > 0


@ingot.kernel
def risky(x: Vector, y: Buffer["m", "float32"], k: Integers, shift: int):
    assert shift < 100
    for i in range(len(x)):
        y[i] = x[i] + x[i + shift] + 1 // k[i]


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_a_fault_names_its_line_and_leaves_the_kernel_usable(target):
    function = ingot.compile(risky, target)["risky"]
    x, k = np.ones(70, np.float32), np.ones(70, np.int32)
    y = np.zeros(80, np.float32)
    line = risky.__wrapped__.__code__.co_firstlineno
    for arguments, message in [
        (
            (x, y[:69], k, 0),
            rf"test_kernels.py:{line + 4}: kernel 'risky': `y\[i\]` is out of range \(n=70, m=69\)",
        ),
        ((x, y, k, 1), r"`x\[i \+ shift\]` is out of range"),
        ((x, y, k, -1), r"`x\[i \+ shift\]` is out of range"),
        ((x, y, k * (np.arange(70, dtype=np.int32) != 69), 0), r"`1 // k\[i\]` divides by zero"),
        ((x, y, k, 100), rf":{line + 2}: .*`assert shift < 100` fails"),
    ]:
        with pytest.raises(ingot.Error, match=message):
            function(*arguments)
        assert y[69] == 0
    function(x, y, k, 0)
    assert y.tolist() == [3] * 70 + [0] * 10


def test_a_bad_argument_is_refused(module):
    x = np.ones(4, np.float32)
    read_only = np.broadcast_to(x, 4)
    for arguments, message in [
        ((1, x, read_only), "argument 'y': it is written to, but is read-only"),
        ((1, x, np.ones(8, np.float32)[::2]), "argument 'y'.* contiguous"),
        ((1, x, np.ones(4)), r"'y' must be f32\[n\], but is f64\[4\]"),
        ((1, x, np.ones(5, np.float32)), r"'y' must be f32\[n\].* but is f32\[5\]"),
        ((1, x, [1, 2, 3, 4]), "not an array"),
        (("1", x, x), "argument 'a'.* not a real number"),
        ((1, x), "expected 3 inputs, but got 2"),
    ]:
        with pytest.raises(ingot.Error, match=message):
            module["saxpy"](*arguments)
    with pytest.raises(ingot.Error, match=r"argument 'stride'.* 1.5 is not an integer"):
        module["counts_from_data"](np.ones(4, np.int32), x, x, 1.5)
    y = x.copy()
    module["saxpy"](np.float32(2), read_only[::-1], y)
    assert y.tolist() == [3] * 4


def test_a_kernel_can_be_called_as_it_is():
    k, x = np.int32([0, 1, 2, 3]), np.float32([1, 2, 4, 8])
    y = ingot.tensor(np.zeros(4, np.float32))
    counts_from_data(k, x, y=y)
    assert y.numpy().tolist() == [0, 1, 1, 5]
    with pytest.raises(ingot.Error, match="missing a required argument: 'y'"):
        counts_from_data(k, x)
    assert ingot.tensor(np.ones(2, ml_dtypes.bfloat16)).dtype == ml_dtypes.bfloat16
    assert (ingot.device_count("cpu"), ingot.device_count("micro")) == (1, 0)
