"""The random operators. Their seed is fixed, so each statistic always has the same value."""

import math

import numpy as np
import pytest

import ingot
from small_models import parse

COUNT = 200_000
# The Kolmogorov-Smirnov distance that one true sample in a thousand exceeds.
MOST_DISTANCE = 1.95 / math.sqrt(COUNT)


def run(graph, **inputs):
    module = ingot.compile(parse(graph)).jit()
    module.set_seed(0)
    return list(module.run(inputs).values())


def distance_from_uniform(x):
    return np.abs(np.sort(x.ravel()) - (np.arange(x.size) + 0.5) / x.size).max()


def assert_shares(counts, total, expected):
    """Within four standard deviations, which is exact for a share of 0 or 1."""
    expected = np.asarray(expected, np.float64)
    assert (abs(counts / total - expected) <= 4 * np.sqrt(expected * (1 - expected) / total)).all()


def test_uniform():
    (y,) = run(f"""g () => (float[400,500] y) {{
        y = RandomUniform <shape = [400, {COUNT // 400}], low = -3.0, high = 5.0, seed = 1.0> ()
    }}""")
    assert (y.dtype, y.shape) == (np.float32, (400, 500))
    assert distance_from_uniform((y + 3) / 8) < MOST_DISTANCE


def test_rounding_never_gives_the_upper_bound():
    graph = "g (float16[n] x) => (float16[n] y) { y = RandomUniformLike(x) }"
    (y,) = run(graph, x=np.zeros(COUNT, np.float16))
    assert y.dtype == np.float16
    assert 0 <= y.min() < y.max() == 1 - 2**-11


def test_the_widest_range_does_not_overflow():
    graph = (
        "g (float[n] x) => (float[n] y) { y = RandomUniformLike <low = -3e38, high = 3e38> (x) }"
    )
    (y,) = run(graph, x=np.zeros(COUNT, np.float32))
    assert distance_from_uniform(y.astype(np.float64) / 6e38 + 0.5) < MOST_DISTANCE


@pytest.mark.parametrize(("name", "code"), [("float", 1), ("double", 11)])
def test_normal(name, code):
    graph = f"""g (bool[n] x) => ({name}[n] y) {{
        y = RandomNormalLike <dtype = {code}, mean = 2.0, scale = 0.5, seed = 2.0> (x)
    }}"""
    (y,) = run(graph, x=np.zeros(COUNT, bool))
    below = (1 + np.vectorize(math.erf)((y - 2) / 0.5 / math.sqrt(2))) / 2
    assert distance_from_uniform(below) < MOST_DISTANCE


def test_nodes_seeds_and_neighbours_are_independent():
    graph = """g (float[n] x) => (float[n] a, float[n] b, float[n] c, float[n] d, float[n] e) {
        a = RandomUniformLike(x)
        b = RandomUniformLike(x)
        c = RandomUniformLike <seed = 0.0> (x)
        d = RandomUniformLike <seed = 1.0> (x)
        e = RandomUniformLike <seed = 1.0> (x)
    }"""
    *draws, again = run(graph, x=np.zeros(COUNT, np.float32))
    np.testing.assert_array_equal(again, draws[-1])
    series = [np.roll(x, lag) for x in draws for lag in (0, 1, 2, 16)]
    assert abs(np.corrcoef(series) - np.eye(len(series))).max() < 4.5 / math.sqrt(COUNT)


@pytest.mark.parametrize("op_type", ["RandomUniformLike", "RandomNormalLike"])
def test_the_same_bits_on_any_count_of_threads_and_with_fixed_sizes(op_type, tmp_path):
    model = parse(f"g (float[n] x) => (float[n] y) {{ y = {op_type}(x) }}")
    ingot.compile(model).export_library(tmp_path / "model.so")
    x = np.zeros(COUNT, np.float32)
    modules = [ingot.load_module(tmp_path / "model.so", threads=n) for n in (1, 3)]
    fixed = ingot.compile(model, input_shapes={"x": [1000]}).jit()
    for module in *modules, fixed:
        module.set_seed(5)
    for _ in range(2):
        first, second = (module["main"](x) for module in modules)
        assert first.tobytes() == second.tobytes()
        assert fixed["main"](x[:1000]).tobytes() == first[:1000].tobytes()


def test_bodies_and_calls_that_are_alike_draw_apart():
    loop = """Loop (m, "") <body = b (int64 i, bool go) => (bool more, double[4] row) {
        more = Identity (go)
        row = RandomUniform <shape = [4], dtype = 11> ()
    }>"""
    graph = f"""g (int64 m) => (double[?,4] a, double[?,4] b, double[4] p, double[4] q) {{
        a = {loop}
        b = {loop}
        p = local.noise ()
        q = local.noise ()
    }}
    <domain: "local", opset_import: ["" : 21]>
    noise () => (r) {{ r = RandomUniform <shape = [4], dtype = 11, seed = 1.0> () }}"""
    main = ingot.compile(parse(graph))["main"]
    draws = [x.ravel() for _ in range(2) for x in main(np.int64(3))]
    assert len(set(np.concatenate(draws))) == 64


def test_bernoulli():
    p = np.float32([0, 0.001, 0.3, 0.9, 1])
    graph = "g (float[n,5] p) => (uint8[n,5] y) { y = Bernoulli <dtype = 2> (p) }"
    (y,) = run(graph, p=np.tile(p, (COUNT, 1)))
    assert (y.dtype, y.max()) == (np.uint8, 1)
    assert_shares(y.sum(axis=0), COUNT, p)


def test_multinomial():
    graph = "g (float[n,4] x) => (int32[n,50000] y) { y = Multinomial <sample_size = 50000> (x) }"
    logits = np.float32([[500, 501, 497, 502], [-np.inf, 0, 1, -np.inf], [-1e30] * 4])
    (y,) = run(graph, x=logits)
    assert (y.dtype, y.shape) == (np.int32, (3, 50000))
    for row, draws in zip(logits, y, strict=True):
        weights = np.exp(row - row.max())
        assert_shares(np.bincount(draws, minlength=4), draws.size, weights / weights.sum())


def test_dropout_follows_its_mode_at_run_time():
    model = parse("""g (float[n] x, float ratio, bool training) => (float[n] y, bool[n] mask) {
        y, mask = Dropout(x, ratio, training)
    }""")
    module = ingot.compile(model).jit()
    module.set_seed(0)
    dropout = module["main"]
    x = np.arange(COUNT, dtype=np.float32)
    y, mask = dropout(x, np.float32(0.75), np.True_)
    assert_shares(mask.sum(), COUNT, 0.25)
    np.testing.assert_array_equal(y, 4 * x * mask)
    y, mask = dropout(x, np.float32(0.75), np.False_)
    assert mask.all()
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("RandomUniform <shape = [2, -1]> ()", "negative size"),
        ("RandomNormalLike <dtype = 6> (x)", "must be a float type"),
        ("Multinomial(x)", r"must be \[batch, classes\]"),
    ],
)
def test_refusals(node, message):
    with pytest.raises(ingot.UserError, match=message):
        run(f"g (float[3] x) => (float[3] y) {{ y = {node} }}")
