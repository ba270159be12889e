"""Reductions and contractions get the compiler's schedules, and still give what Python gives.

The elements are small whole numbers, so that sums are exact in any order.
"""

import math
import os
import random
import re
import runpy

import numpy as np
import onnx.parser
import pytest

import ingot
from ingot import Buffer
from small_kernels import Matrix, Vector, softmax

Left = Buffer[("n", "k"), "float32"]
Right = Buffer[("k", "m"), "float32"]
Images = Buffer[("b", 3, "h", "w"), "float32"]
Points = Buffer[("n", 2), "float32"]


@ingot.kernel
def Dense(a: Left, b: Right, bias: Buffer["m", "float32"], c: Matrix, gain: float = 2):
    for i, j in ingot.grid(*c.shape):
        total = bias[j]
        for p in range(len(b)):
            total += a[i, p] * b[p, j] * gain
        c[i, j] = max(total, 0)


@ingot.kernel
def gemm_in_place(a: Left, b: Right, c: Matrix):
    for i in ingot.parallel(len(a)):
        for j in range(c.shape[1]):
            c[i, j] *= 3
        for p in range(len(b)):
            for j in range(c.shape[1]):
                c[i, j] -= a[i, p] * b[p, j]


@ingot.kernel
def padded_convolution(x: Images, f: Buffer[(3, 3, 2, 3), "float32"], y: Images):
    for image, o, i, j in ingot.grid(*y.shape):
        y[image, o, i, j] = 0
        for c, r, s in ingot.grid(3, 2, 3):
            if i + r - 1 < 0 or j + s < 1 or j + s > x.shape[3]:
                continue
            y[image, o, i, j] += x[image, c, i + r - 1, j + s - 1] * f[o, c, r, s]


@ingot.kernel
def between_other_loops(x: Matrix, y: Vector, out: Buffer[2, "float32"]):
    start = x.shape[1] // 2
    steps = 0
    while steps < 3:
        steps += 1
    peak = np.float32(-99)
    for i in range(len(x)):
        row = ingot.alloc_buffer(x.shape[1])
        for j in range(x.shape[1]):
            row[j] = x[i, j] + steps
        for j in range(start, x.shape[1]):
            y[i] += row[j] * row[j - start]
            peak = max(peak, row[j])
    for i in range(1, len(y)):
        y[i] += y[i - 1]
    out[0], out[1] = peak, start


@ingot.kernel
def masked(x: Matrix, y: Vector):
    for i, j in ingot.grid(*x.shape):
        if j >= 1 and x[i, j - 1] != 0:
            y[i] += x[i, j] * x[i, j - 1] / x[i, j - 1]


@ingot.kernel
def forces(x: Points, y: Points):
    for i, j in ingot.grid(len(x), len(x)):
        distance = abs(x[i, 0] - x[j, 0]) + abs(x[i, 1] - x[j, 1])
        y[i, 0] += distance
        y[i, 1] += distance * x[j, 0]


@ingot.kernel
def correlate(x: Vector, f: Buffer["k", "float32"], y: Buffer["m", "float32"]):
    for i, p in ingot.grid(len(y), len(f)):
        y[i] += x[i + p] * f[p]


def compare(kernel, function, sizes, seed=0):
    def arguments():
        draw = np.random.default_rng(seed).integers
        shapes = [[sizes.get(size, size) for size in x.shape] for x in function.inputs]
        return [draw(-3, 4, shape).astype(np.float32) if shape else 2.0 for shape in shapes]

    ours, theirs = arguments(), arguments()
    function(*ours)
    kernel.__wrapped__(*theirs)
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(actual, expected, err_msg=f"{kernel.name} {sizes}")


@pytest.fixture
def build(ingot_cli, tmp_path):
    """Gives a kernel's function, and those of the compiler's own schedules that it uses."""

    def build(kernel, target="host"):
        path = tmp_path / f"{kernel.name}.so"
        ingot.compile(kernel, target).export_library(path)
        names = re.findall(r'"schedule": "([^"]*)"', ingot_cli("inspect", path, "--json").stdout)
        return ingot.load_module(path)[kernel.name], " ".join(x for x in names if "kernel" not in x)

    return build


@pytest.mark.parametrize("target", ["host", "c"])
@pytest.mark.parametrize(
    "kernel",
    [Dense, gemm_in_place, padded_convolution, between_other_loops, masked, forces],
    ids=lambda kernel: kernel.name,
)
def test_a_nest_gives_what_python_gives(kernel, target, build):
    function, schedules = build(kernel, target)
    assert schedules
    assert ("matmul" in schedules) == (kernel in {Dense, gemm_in_place, padded_convolution})
    for n, m, k in (0, 3, 2), (1, 1, 1), (5, 0, 3), (2, 3, 0), (3, 19, 20), (17, 4, 2):
        compare(kernel, function, {"n": n, "m": m, "k": k, "b": min(k, 2), "h": n, "w": m})


def test_softmax_and_its_nan():
    x = np.random.default_rng(0).normal(size=(5, 300)).astype(np.float32)
    x[1, 0] = x[2, 7] = math.nan
    ours, theirs = np.empty((2, *x.shape), np.float32)
    softmax(x, ours)
    softmax.__wrapped__(x, theirs)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


@ingot.kernel
def Causal(x: Vector, w: Vector, y: Vector):
    for i, j in ingot.grid(len(y), len(x)):
        if j <= i:
            y[i] += w[i - j] * x[j]


@pytest.mark.parametrize("last", [2, math.inf, math.nan])
def test_what_a_condition_skips_stays_out_of_the_sum(last):
    x, w, y = np.float32([[1, 1, 1, last], [1] * 4, [0] * 4])
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "my": 1]>
        g (float[4] x, float[4] w) => (float[4] y) { y = my.Causal(x, w) }""")
    Causal(x, w, y)
    in_model = ingot.compile(model, ops=[Causal])["main"](x, w)
    as_constant = ingot.compile(model, ops=[Causal], constants={"x": x})["main"](w)
    np.testing.assert_array_equal([y, in_model, as_constant], [[1, 2, 3, 3 + last]] * 3)


@ingot.kernel
def extremes(x: Vector, y: Buffer[2, "float32"]):
    high, low = float("-inf"), np.finfo(np.float32).max
    for value in x:
        high, low = max(high, value), min(low, value)
    y[0], y[1] = high, low


def test_the_usual_starts_of_extremes():
    for n in 0, 70:
        compare(extremes, ingot.compile(extremes)["extremes"], {"n": n})


def test_an_empty_sum_takes_nothing_from_its_factor():
    a, b, c = (np.ones(shape, np.float32) for shape in [(2, 0), (0, 3), (2, 3)])
    Dense(a, b, np.float32([1, 2, 3]), c, math.inf)
    assert c.tolist() == [[1, 2, 3]] * 2


def test_overlapping_buffers_still_run_in_order():
    ours, theirs = np.ones((2, 4, 4), np.float32)
    gemm_in_place(ours[:2, :2].copy(), ours[:2], ours[1:3])
    gemm_in_place.__wrapped__(theirs[:2, :2].copy(), theirs[:2], theirs[1:3])
    np.testing.assert_array_equal(ours, theirs)


def test_an_index_out_of_range_still_names_its_line():
    function = ingot.compile(correlate)["correlate"]
    compare(correlate, function, {"n": 40, "k": 5, "m": 36})
    with pytest.raises(ingot.UserError, match=r"x\[i \+ p\]` is out of range"):
        compare(correlate, function, {"n": 40, "k": 5, "m": 37})


def test_no_tensor_of_all_pairs_is_stored(tmp_path):
    x, y = np.ones((2, 4000, 2), np.float32)
    ingot.compile(forces).export_library(tmp_path / "forces.so")
    ingot.load_module(tmp_path / "forces.so", max_memory=2**20)["forces"](x, y)
    assert (y == 1).all()


def test_in_a_model_a_nest_joins_the_graph(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "my": 1]>
        g (float[n, 2] x) => (float[n, 3] y)
        <float[2, 3] w = {1, 2, 3, 4, 5, -6}, float[3] b = {1, 0, -1}> {
            h = my.Dense<gain = 3.0>(x, w, b)  y = Neg(h) }""")
    function = ingot.compile(model, ops=[Dense], dump_to=tmp_path)["main"]
    assert function(np.float32([[1, 1]])).tolist() == [[-16, -21, 0]]
    assert next(tmp_path.glob("*-plan.txt")).read_text().count("stage") == 1


def random_kernel(name, seed):
    """Loops of sums and stores, of which some depend on other iterations and some don't."""
    pick = random.Random(seed).choice

    def element(buffer, counters):
        positions = [*counters * 4, "0", *(f"{x} + 1" for x in counters)]
        own = [*counters, "0", "0"][:2] if buffer == "c" and pick([0, 1, 1]) else None
        return f"{buffer}[{', '.join(own or [pick(positions), pick(positions)])}]"

    def update(counters):
        a, b, c = (element(x, counters) for x in "abc")
        form = pick(["{0} += {1}"] * 5 + ["{0} -= {1}", "{0} = {1}", "{0} = max({0}, {1})"])
        return form.format(
            pick(["t", c, c]), pick([a, f"{a} * {b}"] * 4 + [c, element("c", counters), "t"])
        )

    def block(counters, indent):
        for _ in range(pick([1, 1, 2, 3])):
            kind = pick(["loop"] * (3 - len(counters)) * 2 + ["if", "update", "update"])
            if kind == "loop":
                counter = "ijk"[len(counters)]
                is_fresh = pick([False, True])
                yield from [f"{indent}t = {element('b', counters)}"] * is_fresh
                yield f"{indent}for {counter} in range({pick(['n - 1', '1, n - 1', '2'])}):"
                yield from block([*counters, counter], indent + " ")
                yield from [f"{indent}{element('c', counters)} += t"] * is_fresh
            elif kind == "if":
                tests = [element("b", counters) + " > 0", pick([*counters, "n"]) + " < 2"]
                yield f"{indent}if {pick(tests)}: {update(counters)}"
                yield from [f"{indent}else: {update(counters)}"] * pick([0, 1])
            else:
                yield indent + update(counters)

    head = ["@ingot.kernel", f"def {name}(a: M, b: M, c: M):", " n, t = len(a), a[0, 0]"]
    return "\n".join([*head, *block([], " "), " b[0, 0] = t", ""])


def test_random_nests(tmp_path, build):
    names = [f"nest{seed}" for seed in range(int(os.environ.get("INGOT_TEST_SEEDS", "100")))]
    head = 'import ingot\nM = ingot.Buffer[("n", "n"), "float32"]\n'
    (tmp_path / "nests.py").write_text(head + "".join(map(random_kernel, names, range(len(names)))))
    kernels = runpy.run_path(tmp_path / "nests.py")
    raised = 0
    for name in names:
        function, schedules = build(kernels[name])
        raised += bool(schedules)
        for n in 3, 4:
            compare(kernels[name], function, {"n": n})
    assert raised > len(names) / 10
