"""Loops that are tiled, reordered, unrolled, vectorised or tuned still give what Python gives."""

import os
import pickle
import random
import re
import runpy
from collections import Counter

import numpy as np
import onnx.parser
import pytest

import ingot
from ingot import Buffer
from small_kernels import Matrix, Vector

Square = Buffer[("n", "n"), "float32"]


@ingot.kernel
def Blur(x: Matrix, y: Matrix):
    h, w = x.shape
    rows = ingot.alloc_buffer((h, w))
    for i in range(h):
        for j in range(1, w - 1):
            total = 0.0
            for k in range(3):
                total += x[i, j + k - 1]
            rows[i, j] = total
    for i in range(1, h - 1):
        for j in range(w):
            y[i, j] = rows[i - 1, j] + rows[i, j] + rows[i + 1, j]


@ingot.kernel
def product(a: Square, b: Square, c: Square):
    for i, j, k in ingot.grid(len(a), len(a), len(a)):
        c[i, j] += a[i, k] * b[k, j]


@ingot.kernel
def shift(x: Matrix, offset: int):
    for j in range(x.shape[1] - offset):
        for i in range(len(x)):
            x[i, j + offset] *= 2


@ingot.kernel
def awkward(x: Square, y: Vector, k: Buffer["n", "int64"]):
    n, total = len(x), 0.0
    for i, j in ingot.grid(n, n):
        total += x[i, j]
    for i in range(1, n):
        for j in range(n - 1):
            x[i, j] = x[i - 1, j + 1] + total
    for i in range(n):
        y[k[i]] = i
    for i in range(n):
        for j in range(i):
            x[i, j] = 0
    for i in range(n):
        if y[i] > 0:
            break
        y[i] = 1
    for i, j in ingot.grid(n, n):
        y[0] += x[i, j]
    for i in ingot.parallel(n):
        for j in range(k[i]):
            x[i, j] = 1


@ingot.kernel
def two_passes(x: Matrix, y: Matrix):
    h, w = x.shape
    rows = ingot.alloc_buffer((h, w))
    for i, j in ingot.grid(h, w - 2):
        total = 0.0
        for k in range(3):
            total += x[i, j + k]
        rows[i, j + 1] = total
    for i, j in ingot.grid(h - 2, w - 2):
        y[i + 1, j + 1] = rows[i, j + 1] - rows[i + 2, j + 1]


@ingot.kernel
def local_buffers(x: Vector, y: Vector, shift: int):
    n, gain = len(x), x[0]
    fine = ingot.alloc_buffer(n)
    running = ingot.alloc_buffer(n)
    backwards = ingot.alloc_buffer(n)
    old = ingot.alloc_buffer(n)
    scaled = ingot.alloc_buffer(n)
    for i in range(1, n):
        fine[i] = x[i] - x[i - 1]
    for i in range(1, n):
        running[i] = running[i - 1] + x[i]
    for i in range(n):
        backwards[n - 1 - i] = x[i]
    for i in range(n):
        old[i] = y[i]
    for i in range(n):
        scaled[i] = x[i] / gain
    gain = x[1]
    for i in range(n):
        y[i] = fine[max(i - 1, 0) + shift] + running[i] + backwards[i] + old[0] + scaled[i] - gain


def arranged(kernel, calls):
    return eval(f"kernel.{calls}", {"kernel": kernel})


def arrays(*shapes):
    draw = np.random.default_rng(0).standard_normal
    return [draw(shape, np.float32) for shape in shapes]


def compare(kernel, *shapes, function=None, more=()):
    """The elements have fractions, so a sum in another order would show."""
    ours, theirs = arrays(*shapes), arrays(*shapes)
    (function or kernel)(*ours, *more)
    kernel.__wrapped__(*theirs, *more)
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(actual, expected, err_msg=f"{kernel.schedule} {shapes}")


@pytest.mark.parametrize(
    "calls",
    [
        'tile(i=4, j=32).reorder("j", "i").unroll(k=3).vectorize("j").parallel("i_outer")',
        'nest(1).tile(j=8).tile(j=3).unroll(j=2).nest(0, 0).unroll(k=2).nest().parallel("i")',
        'vectorize("i").parallel("i").unroll(i=1)',
        "in_order()",
        'inline("rows")',
        'nest(1).parallel("i").tile(i=4).nest().inline("rows").unroll(k=3)',
    ],
)
def test_any_size(calls):
    kernel = arranged(Blur, calls)
    assert kernel.schedule == f"Blur.{calls}"
    assert Blur.schedule == "Blur"
    for shape in (0, 0), (0, 5), (5, 0), (1, 1), (4, 34), (19, 71):
        compare(kernel, shape, shape)


def test_a_buffer_is_inlined(tmp_path):
    kernel = two_passes.inline("rows").tile(i=4).reorder("j", "i").vectorize("j").unroll(i=4, k=3)
    ingot.compile(kernel.parallel("i_outer")).export_library(tmp_path / "k.so")
    function = ingot.load_module(tmp_path / "k.so")["two_passes"]
    for shape in (0, 3), (3, 3), (13, 2100):
        compare(kernel, shape, shape, function=function)

    compare(local_buffers.inline("fine"), 9, 9, more=[1])
    with pytest.raises(ingot.UserError, match=r"`fine\[.*` is out of range"):
        compare(local_buffers.inline("fine"), 9, 9, more=[2])
    for name, reason in {
        "running": "only what follows may read it",
        "backwards": "in steps of 1",
        "old": "'y' changes before the last use",
        "scaled": "'gain' changes before the last use",
        "x": "no local buffer 'x'",
    }.items():
        with pytest.raises(ingot.UserError, match=reason):
            local_buffers.inline(name)


def test_fusing_needs_no_sum():
    ours, theirs = np.zeros((2, 9, 40), np.float32)
    [x] = arrays((9, 40))
    Blur.nest(1).fuse().nest(0).in_order()(x, ours)
    Blur.__wrapped__(x, theirs)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_a_sum_keeps_its_order_among_other_loops():
    kernel = product.tile(i=4, j=16, k=3).reorder("k", "i", "j").unroll(i=4).vectorize("j")
    ours, theirs = arrays(*[(21, 21)] * 3), arrays(*[(21, 21)] * 3)
    kernel.parallel("i_outer")(*ours)
    product.in_order()(*theirs)
    np.testing.assert_array_equal(ours, theirs)


def test_counts_and_offsets_from_data():
    kernel = shift.tile(j=4, i=2).reorder("i", "j").vectorize("j")
    for offset in 0, 3, 50:
        compare(kernel, (5, 21), more=[offset])


def test_overlapping_buffers_run_as_written():
    ours, theirs = np.ones((2, 5, 5), np.float32)
    product.reorder("k", "j", "i").vectorize("j")(ours, np.eye(5, k=1, dtype="f"), ours)
    product.__wrapped__(theirs, np.eye(5, k=1, dtype="f"), theirs)
    np.testing.assert_array_equal(ours, theirs)


def test_a_request_shows_in_the_code(ingot_cli, tmp_path):
    def steps(kernel):
        ingot.compile(kernel).export_library(tmp_path / "k.so")
        return ingot_cli("inspect", tmp_path / "k.so", "--json").stdout

    def source(kernel):
        ingot.compile(kernel, "c").export_library(tmp_path / "k.c")
        return (tmp_path / "k.c").read_text()

    assert "scatter" not in steps(two_passes)
    assert "scatter" in steps(two_passes.fuse())
    assert "vectors" not in steps(shift.reorder("i", "j"))
    assert "vectors" in steps(shift.vectorize("i"))
    assert "parallel kernel" in steps(product.parallel("j"))
    assert len(source(shift.unroll(i=8))) > len(source(shift))


def test_in_models_and_pickles():
    kernel = Blur.tile(i=2, j=8).parallel("i_outer")
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "my": 1]>
        g (float[5, 11] x) => (float[5, 11] y) { y = my.Blur(x) }""")
    [x], expected = arrays((5, 11)), np.zeros((5, 11), np.float32)
    Blur.__wrapped__(x, expected)
    for target in "host", "c":
        np.testing.assert_array_equal(
            ingot.compile(model, target, ops=[kernel])["main"](x), expected
        )
    np.testing.assert_array_equal(kernel.operator(x), expected)
    ingot.compile(model, "cortex-m4", ops=[kernel.vectorize("j")])
    compare(
        kernel, (5, 9), (5, 9), function=pickle.loads(pickle.dumps(ingot.compile(kernel)))["Blur"]
    )


@pytest.mark.parametrize(
    ("calls", "line", "reason"),
    [
        ('nest(0).reorder("j", "i")', 3, "order of the terms that go into 'total'"),
        ("nest(0).tile(i=2, j=2)", 3, "order of the terms that go into 'total'"),
        ('nest(0).parallel("i")', 3, "can't share the variable 'total'"),
        ('nest(0).vectorize("i")', 3, "leaves the variable 'total' to the next"),
        ('nest(1).reorder("j", "i")', 5, "may use an element of 'x' that another writes"),
        ('nest(1).parallel("i")', 5, "may use an element of 'x' that another writes"),
        ("nest(1).fuse()", 5, "may depend on each other"),
        ('nest(2).vectorize("i")', 8, "two iterations may store to one element of 'y'"),
        ('nest(3).reorder("j", "i")', 11, "count of the loop over 'j'"),
        ('nest(3).vectorize("i")', 10, "more often in one lane"),
        ("nest(3).unroll(i=20, j=20)", 11, "more than 256 copies"),
        ('nest(3).tile(i=4).reorder("i", "i_outer")', 10, "count of the loop over 'i'"),
        ("nest(4).tile(i=2)", 13, "`break` or `return`"),
        ('nest(5).reorder("j", "i")', 17, "order of the terms that go into an element of 'y'"),
        ('nest(5).parallel("i")', 17, "order of the terms that go into an element of 'y'"),
        ("nest(5).fuse().unroll(j=2)", 17, "takes no other request"),
        ('nest(6).parallel("j")', 20, "parallel already"),
        ('nest(6).reorder("j", "i")', 20, "count of the loop over 'j'"),
    ],
)
def test_refusals_name_the_line(calls, line, reason):
    line += awkward.__wrapped__.__code__.co_firstlineno
    with pytest.raises(ingot.UserError, match=rf"py:{line}: kernel 'awkward': .*{reason}"):
        arranged(awkward, calls)


@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        ("tile(q=2)", "no loop is over 'q'; they are over 'i', 'j', 'k'"),
        ("nest(1).unroll(k=3)", "no loop is over 'k'"),
        ("nest(2).in_order()", r"no nest\(2\)"),
        ('reorder("k", "j")', "holds more than the next loop"),
        ('reorder("i", "i")', "each once"),
        ('vectorize("i", "j")', "runs as vectors"),
        ("parallel(0)", "1 or more names"),
        ("tile(i=0)", "from 1 to"),
        ("unroll(i=2.5)", "from 1 to"),
        ("nest(-1)", "positions from 0"),
        ('tile("i", 8)', r"`tile` is called as in tile\(i=8, j=64\)"),
        ('tile("i", j=8)', "`tile` is called as in"),
        ('unroll("k")', r"`unroll` is called as in unroll\(k=4\)"),
        ("vectorize(j=8)", "`vectorize` is called as in"),
        ('fuse("i", "j")', r"`fuse` is called as in fuse\(\)"),
    ],
)
def test_requests_that_make_no_sense(calls, reason):
    with pytest.raises(ingot.UserError, match=reason):
        arranged(Blur, calls)


@pytest.mark.parametrize("calls", ["in_order()", "tile(i=4)"])
def test_a_call_loses_no_request(calls):
    callee = arranged(product, calls)
    with pytest.raises(ingot.UserError, match=rf"py:\d+: .*would lose .*{re.escape(calls)}"):

        @ingot.kernel
        def caller(a: Square, c: Square):
            callee(a, a, c)


def test_a_loop_may_have_the_name_of_a_size():
    @ingot.kernel
    def dense(
        a: Buffer[("m", "k"), "float32"],
        b: Buffer[("k", "n"), "float32"],
        c: Buffer[("m", "n"), "float32"],
    ):
        for m, n in ingot.grid(*c.shape):
            for k in range(len(b)):
                c[m, n] += a[m, k] * b[k, n]

    compare(dense.tile(m=2).vectorize("n"), (5, 3), (3, 9), (5, 9))
    with pytest.raises(
        ingot.UserError, match="'n' is a loop's variable, so it doesn't name the size"
    ):

        @ingot.kernel
        def clear(x: Square):
            for n in range(n):  # noqa: B020
                x[n, n] = 0


def test_tuning_leaves_the_arguments_and_shows_its_choice():
    given = arrays(*[(40, 40)] * 3)
    start = product.in_order()
    best = start.tune(*given, seconds=1)
    np.testing.assert_array_equal(given, arrays(*[(40, 40)] * 3))
    assert eval(best.schedule).definition == best.definition
    expected = arrays(*[(40, 40)] * 3)
    best(*given)
    start(*expected)
    np.testing.assert_array_equal(given, expected)


def test_tuning_in_a_compile():
    chosen = []
    exe = ingot.compile(shift, tune=0.3, input_shapes={"x": [30, 50]}, on_tuned=chosen.append)
    compare(chosen[0], (3, 7), function=exe["shift"], more=[2])
    for options, reason in [
        ({"tune": 1}, "give the shape of 'x'"),
        ({"tune": 1, "input_shapes": {"z": [1]}}, "no kernel has that argument"),
        ({"tune": 1, "input_shapes": {"x": ["n", 2]}}, "must be numbers"),
        ({"tune": 1, "input_shapes": {"x": 2}}, "must be numbers"),
        ({"tune": -1}, "0 or more seconds"),
        ({"input_shapes": {"x": [1, 1]}}, "only to `tune`"),
    ]:
        with pytest.raises(ingot.UserError, match=reason):
            ingot.compile(shift, **options)


def read_kernels(folder, sources):
    head = 'import ingot, numpy as np\nM = ingot.Buffer[("n", "n"), "float32"]\n'
    (folder / "nests.py").write_text(head + "".join(sources))
    return runpy.run_path(folder / "nests.py")


def random_kernel(name, pick):
    """Three loops, whose iterations may or may not depend on each other."""
    near = ["{}"] * 6 + ["{} - 1", "{} + 1", "n - 1 - {}", "{} // 2", "0", "{} + s"]

    def element(buffer, axes):
        axes = pick([axes] * 7 + [axes[::-1], pick(["ik", "kj"])])
        return f"{buffer}[{', '.join(pick(near).format(x) for x in axes)}]"

    def statement(axes):
        target = pick([f"c[{', '.join(axes)}]"] * 3 + [element("c", axes)] * 2 + ["u"])
        other = pick([element("a", pick(["ij", "jk", "ki"]))] * 2 + [element("c", axes), "t"])
        guard = pick([""] * 3 + ["if j > 1: ", f"if {element('a', axes)} > 0: "])
        return guard + pick(["{0} += {1}", "{0} = {1}", "{0} = {1} - {0}"]).format(target, other)

    def loop(counter):
        counts = ["1, n - 1"] * 4 + ["1, 3", "n - 2, 0, -1", "1, n - 1, 2", "1, n - 1 - s"]
        return f"for {counter} in range({pick(counts + ['1, i'] * (counter != 'i'))}):"

    axes = pick(["ij", "jk", "ik"])
    lines = ["@ingot.kernel", f"def {name}(a: M, c: M, s: int):", " n, u = len(a), np.float32(0)"]
    lines += [f" {loop('i')}", f"  t = {pick(['a[i, 0]'] * 5 + ['c[i, 1]'])}", f"  {loop('j')}"]
    lines += [f"   {loop('k')}", *(f"    {statement(axes)}" for _ in range(pick([1, 1, 2])))]
    return "\n".join([*lines, " c[0, 0] = u", ""])


def test_random_nests_with_random_requests(tmp_path):
    pick = (draw := random.Random(0)).choice
    names = [f"nest{seed}" for seed in range(int(os.environ.get("INGOT_TEST_SEEDS", "60")))]
    kernels = read_kernels(tmp_path, [random_kernel(x, pick) for x in names])
    followed, refused = Counter(), Counter()
    for name in names:
        kernel, loops = kernels[name].in_order(), ["i", "j", "k"]
        for kind in draw.choices(
            ["tile", "reorder", "reorder", "unroll", "vectorize", "parallel"], k=6
        ):
            some = draw.sample(loops, pick([2, 3]) if kind == "reorder" else pick([1, 1, 2]))
            try:
                if kind in {"tile", "unroll"}:
                    amounts = [1, 2, 3] + [5, 16] * (kind == "tile")
                    kernel = getattr(kernel, kind)(**{x: pick(amounts) for x in some})
                else:
                    kernel = getattr(kernel, kind)(*some)
            except ingot.UserError:
                refused[kind] += 1
                continue
            followed[kind] += 1
            loops += [f"{x}_outer" for x in some if kind == "tile" and f"{x}_outer" not in loops]
        for n, s in (4, 1), (7, 1), (20, 0):
            compare(kernel, (n, n), (n, n), more=[s])
    for kind in "tile", "reorder", "vectorize", "parallel":
        assert min(followed[kind], refused[kind]) > len(names) / 30, kind


def random_passes(name, pick):
    """Two nests with a local buffer between them, which the first fills wholly or in part."""

    def near(buffer):
        forms = ["{}", "{}", "{} - 1", "{} + 1", "n - 1 - {}", "max({} - 2, 0)"]
        return f"{buffer}[{', '.join(pick(forms).format(x) for x in pick(['ij', 'ij', 'ji']))}]"

    filled = pick(["i, j", "j, i", "i - 1, j + 1"] * 3 + ["i, 0", "i, j // 2"])
    return f"""
@ingot.kernel
def {name}(a: M, c: M):
    n, u = len(a), a[0, 0]
    b = ingot.alloc_buffer((n, n))
    for i in range({pick(["1, n - 1", "2, n - 1", "1, 3"])}):
        t = {pick(["a[i, 0]", "u"] * 3 + ["c[i, 0]"])}
        for j in range(1, n - 1):
            v = {pick(["t", near("a")] * 3 + [near("b")])}
            for k in range({pick(["2", "j"])}):
                v -= {near("a")}
            b[{filled}] = v
    {pick(["pass", "pass", "u = a[1, 1]"])}
    for i in range(1, n - 1):
        for j in range(1, n - 1):
            v = {near("b")}
            if {pick([near("b"), near("a")])} > 0:
                c[i, j] = v + u - {near("b")}
"""


def test_random_buffers_are_inlined(tmp_path):
    pick = random.Random(0).choice
    names = [f"passes{seed}" for seed in range(int(os.environ.get("INGOT_TEST_SEEDS", "30")))]
    kernels, inlined = read_kernels(tmp_path, [random_passes(x, pick) for x in names]), 0
    for name in names:
        try:
            kernel = kernels[name].inline("b")
        except ingot.UserError:
            continue
        inlined += 1
        for n in 4, 19:
            compare(kernel, (n, n), (n, n))
    assert len(names) / 5 < inlined < len(names)
