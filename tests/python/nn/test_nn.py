"""Tracing with named axes, against NumPy."""

import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import ingot
from checkout import ROOT
from ingot import nn
from ingot.nn import Shape, WeightStore
from ingot.testing import compile_and_call, env, expect_close, expect_equal_shapes

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (2 * x - y[1:]) / (1 + abs(y[0])) ** 2,
        lambda x, y: x @ y.T + np.float32([1, 2, 3, 4]),
        lambda x, y: x.sum(0) * x.max() - x.mean((0, 2), keepdims=True),
        lambda x, y: x[1, ::-2, None, -3:] + x[..., 1:4][0, :2, None],
        lambda x, y: x[:, np.array([[2, 0]])].transpose(3, 0, 1, 2).reshape(5, -1),
        lambda x, y: ((x > 0) & ~(x >= 1)).sum(1) + x.argmax(1),
        lambda x, y: (x * 9).astype("int32") // 4 + (x * 9).astype("int32") % -3,
        lambda x, y: x.cumsum(-1),
    ],
)
def test_positions_work_as_in_numpy(function):
    x, y = noise(2, 3, 5), noise(4, 5)
    expect_close(compile_and_call(function, x, y), function(x, y), 1e-5)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32"])
def test_sums_of_integers_do_not_wrap(dtype):
    def function(x):
        return x.sum(), x.sum(0, keepdims=True), x.cumsum(1), x.sum(()), x[0, 0].sum()

    x = np.full((3, 70), dtype == "bool" or np.iinfo(dtype).max, dtype)
    for ours, exact in zip(compile_and_call(function, x), function(x.astype("int64")), strict=True):
        expect_close(ours, exact)
    expect_close(compile_and_call(lambda x: x.mean(1), x), x.mean(1).astype("float32"))


@pytest.mark.parametrize(
    ("first", "second"),
    [("uint8", "int8"), ("int16", "uint32"), ("bool", "uint8"), ("int64", "int32")],
)
def test_integers_of_two_types_meet_as_in_numpy(first, second):
    x, y = (np.int64([-1, 0, 100]).astype(dtype) for dtype in (first, second))
    for function in (lambda x, y: x + y, lambda x, y: x < y, lambda x, y: x @ y):
        expect_close(compile_and_call(function, x, y), function(x, y))


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (np.int8([-128, -127, 127, 7, 0]), np.int8([3, 127, -5, -7, -1])),
        (np.uint8([0, 255]), np.uint8([3, 2])),
        (np.float32([1, -1, 1, -1, 7.5, 1, 0]), np.float32([0, 0, np.inf, np.inf, -2, 0.1, 0])),
    ],
)
def test_floored_division(x, y):
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            compile_and_call(lambda x, y: (x // y, x % y), x, y), divmod(x, y)
        )


def test_a_choice_between_truths_is_boolean():
    x = noise(5)
    expect_close(compile_and_call(lambda x: ~nn.where(x > 0, True, False), x), x <= 0)


def test_tags():
    def function(x, w, bias):
        heads = x.split("d", h=2, hd=-1)
        y = heads.dot(w, "hd") + bias
        expect_equal_shapes(y, Shape("float32", s="n", h=2, o=4))
        return {"y": y.merge(d=("o", "h")).transpose("d", "s"), "top": (y.max(["h", "o"]), None)}

    x, w, bias = noise(5, 6), noise(4, 3, 2), noise(4, 2)
    shapes = [
        Shape("float32", **x)
        for x in ({"s": "n", "d": 6}, {"o": 4, "hd": 3, "h": 2}, {"o": 4, "h": 2})
    ]
    result = compile_and_call(function, x, w, bias, shapes=shapes)
    y = np.einsum("shk,okh->soh", x.reshape(5, 2, 3), w) + bias
    expect_close(result["y"], y.reshape(5, 8).T)
    expect_close(result["top"][0], y.max((1, 2)))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, y: x + y, "f32[s=2, d=3] and f32[d=4]: the axis 'd' has both"),
        (lambda x, y: x.dot(y, "d"), "f32[s=2, d=3] and f32[d=4]"),
        (lambda x, y: x * y.tagged("k"), "only one has the axis 'k'"),
        (lambda x, y: x.sum("k"), "has no axis 'k'"),
        (lambda x, y: x.split("d", a=2, b=-1), "can't reshape"),
        (lambda x, y: x.tagged("a", "a"), "twice"),
        (lambda x, y: x + x.astype("int8"), "cast one"),
        (lambda x, y: x.astype("uint64") < -1, "-1 doesn't fit"),
        (lambda x, y: x.astype("uint64") + x.astype("int8"), "cast one"),
        (lambda x, y: x.astype("int8").update("s", 0, x.astype("int32")), "can't hold every"),
        (lambda x, y: nn.attention(*[x.split("d", h=1, hd=3)] * 3, mask=nn.arange(2, "k")), "mask"),
        (lambda x, y: x.slice("d", 2, 2), "not all inside"),
        (lambda x, y: (x * 2).assign(x), "only an argument"),
    ],
)
def test_a_mistake_has_the_shapes_and_the_line(function, cause):
    with pytest.raises(ingot.UserError, match=re.escape(cause)) as caught:
        env().compile(function, Shape("float32", s=2, d=3), Shape("float32", d=4))
    assert f"test_nn.py:{function.__code__.co_firstlineno}:" in str(caught.value)


def test_an_array_stays_in_its_trace():
    kept = []
    env().compile(kept.append, noise(2))
    for misuse in (lambda: kept[0] + 1, lambda: env().compile(lambda x: x + kept[0], noise(2))):
        with pytest.raises(ingot.UserError, match="compile"):
            misuse()
    with pytest.raises(ingot.UserError, match="no argument has the size 'n'"):
        env().compile(lambda x: nn.arange("n"), noise(2))


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_with_shared_heads(is_causal):
    q, k, v, bias = noise(2, 3, 4, 8), noise(2, 5, 2, 8), noise(2, 5, 2, 6), noise(3, 5)

    def function(q, k, v, bias):
        tagged = (x.tagged("b", "s", "h", "hd") for x in (q, k, v))
        return nn.attention(*tagged, is_causal=is_causal, mask=bias.tagged("s", "k"))

    scores = np.einsum("bshd,bkhd->bhsk", q, k.repeat(2, 2)) / 8**0.5 + bias
    scores = np.where(np.tri(3, 5, 2 if is_causal else 9), scores, -np.inf)
    expected = np.einsum("bhsk,bkhd->bshd", softmax(scores), v.repeat(2, 2))
    expect_close(compile_and_call(function, q, k, v, bias), expected)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary(interleaved):
    x = noise(3, 8)
    rotary = nn.Rotary(8, 100, interleaved=interleaved)
    y = compile_and_call(lambda x: rotary(x.tagged("s", "hd"), nn.arange(3, "s", first=4)), x)
    a, b = (np.s_[:, ::2], np.s_[:, 1::2]) if interleaved else (np.s_[:, :4], np.s_[:, 4:])
    turns = np.exp(1j * np.outer([4, 5, 6], 100 ** -(np.arange(4) / 4)))
    expect_close(y[a] + 1j * y[b], ((x[a] + 1j * x[b]) * turns).astype("complex64"))


def test_convolution_and_norm():
    weights = {"c.weight": noise(4, 1, 3), "c.bias": noise(4), "n.weight": noise(3)}
    store, x = WeightStore(weights), noise(1, 2, 5)
    layers = nn.Convolution(store["c"], stride=2, padding=1, groups=2), nn.LayerNorm(store["n"])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x[0], [(0, 0), (1, 1)]), 3, 1)
    y = (windows[:, ::2].repeat(2, 0) * weights["c.weight"]).sum(-1) + weights["c.bias"][:, None]
    y = (y - y.mean(-1, keepdims=True)) / np.sqrt(y.var(-1, keepdims=True) + 1e-5)
    ours = compile_and_call(lambda x: layers[1](layers[0](x)), x, weights=store)
    expect_close(ours[0], y * weights["n.weight"])


@pytest.mark.parametrize(("top", "shares"), [(0, [10, 0, 60, 30]), (2, [0, 0, 67, 33])])
def test_sampling(top, shares):
    logits = np.tile(2 * np.log(np.float32([1, 1e-30, 6, 3])), (100, 1))
    uniform = (np.arange(100, dtype="float32") + 0.5) / 100
    drawn = compile_and_call(lambda x, u: nn.sample(x, u, 2, top), logits, uniform)
    assert np.bincount(drawn).tolist() == shares


def test_a_kernel_is_called():
    @ingot.kernel
    def twice(x: ingot.Buffer[(3,), "float32"], y: ingot.Buffer[(3,), "float32"]):
        for i in range(3):
            y[i] = 2 * x[i]

    expect_close(compile_and_call(lambda x: nn.call(twice, x + 1), noise(3)), 2 * noise(3) + 2)


def test_a_cache_is_updated_in_place(tmp_path):
    def step(cache, position, rows):
        return nn.append(cache, position.to_size(), rows).sum("s")

    shapes = Shape("float32", s=4, d=2), 0, Shape("float32", s="n", d=2)
    model = nn.Platform(dump_to=tmp_path).compile(step, *shapes).bind()
    cache, rows = np.zeros((4, 2), "float32"), noise(3, 2)
    model(cache, 0, rows[:1])
    expect_close(model(cache, 1, rows[1:]), rows.sum(0))
    assert (cache[:3] == rows).all()
    with pytest.raises(ingot.UserError, match="the cache holds 4 positions"):
        model(cache, 3, rows)
    with pytest.raises(ingot.UserError, match="overlaps"):
        model(cache, 1, cache[:2])
    assert not cache[3].any()
    # One scatters and one sums, and none copies the cache.
    assert next(tmp_path.glob("*-schedule.txt")).read_text().count("launch") == 2


def test_arguments_that_are_assigned_may_depend_on_each_other():
    def swap(a, b):
        a.assign(b.update(0, 0, a[1:]))
        b.assign(a[::-1])

    a, b = np.int32([1, 2]), np.int32([3, 4])
    env().compile(swap, a, b).bind()(a, b)
    assert (a.tolist(), b.tolist()) == ([2, 4], [2, 1])


WEIGHTS = {"fc.weight": noise(40, 64).astype(ml_dtypes.bfloat16), "fc.bias": noise(40)}


def dense(x):
    return x @ WEIGHTS["fc.weight"].astype("float32").T + WEIGHTS["fc.bias"]


def save_shards():
    index = {name: f"{i}.safetensors" for i, name in enumerate(WEIGHTS)}
    for name, file in index.items():
        save_file({name: WEIGHTS[name]}, file)
    Path("model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))


@pytest.mark.parametrize("target", ["host", "c"])
@pytest.mark.parametrize(("quantize", "tolerance"), [(None, 1e-6), ("int8", 0.01), ("int4", 0.12)])
def test_weights_bound_later_equal_those_baked_in(target, quantize, tolerance):
    save_shards()
    layer = nn.Linear(WeightStore(".")["fc"])
    options = {"input_shapes": {"x": ["rows", 64]}, "quantize": quantize}
    ingot.compile(layer, target, **options).export_library("late.so")
    late = nn.Model(ingot.load_module("late.so"), ".")
    baked = ingot.compile(layer, target, weights=".", **options)["main"]
    for x in (noise(1, 64), noise(13, 64)):
        assert np.linalg.norm(late(x) - dense(x)) < tolerance * np.linalg.norm(dense(x))
        expect_close(baked(x), late(x), 1e-5)


def test_bad_weights():
    program = env().compile(nn.Linear(WeightStore(WEIGHTS)["fc"]), noise(1, 64))
    with pytest.raises(ingot.UserError, match=r"'fc\.weight'; the nearest names are 'fc\.wieght'"):
        program.bind({"fc.wieght": noise(1), "fc.bias": noise(40), "other": noise(1)})
    with pytest.raises(ingot.UserError, match=r"bf16\[64, 40\], but the model takes bf16\[40, 64"):
        program.bind(WEIGHTS | {"fc.weight": WEIGHTS["fc.weight"].T})

    save_shards()
    whole = Path("0.safetensors").read_bytes()
    for content, cause in [
        (whole[:-8], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (whole[:12] + b"\xff" + whole[13:], "header"),
    ]:
        Path("0.safetensors").write_bytes(content)
        with pytest.raises(ingot.UserError, match=rf"0\.safetensors: .*{cause}"):
            WeightStore(".")
    Path("x.json").write_text('{"weight_map": {"a": "../0.safetensors"}}')
    with pytest.raises(ingot.UserError, match="beside it"):
        WeightStore("x.json")


def test_a_tensor_of_an_unknown_type_is_an_error_only_where_it_is_used():
    save_file({**WEIGHTS, "odd": np.uint8([1, 2])}, "w.safetensors")
    Path("w.safetensors").write_bytes(Path("w.safetensors").read_bytes().replace(b'"U8"', b'"Q3"'))
    store, x = WeightStore("w.safetensors"), noise(1, 64)
    expect_close(compile_and_call(nn.Linear(store["fc"]), x, weights=store), dense(x))
    assert "odd" in store
    with pytest.raises(ingot.UserError, match="'odd' has the type 'Q3'"):
        store.weight_if_any("odd")


def test_the_cache_tells_functions_apart():
    x = noise(1, 40)
    for epsilon, offset in [(1, 0), (9, 0), (9, 1)]:
        table = np.float32([0] * 39 + [offset])
        norm = nn.RmsNorm(nn.constant(table + 1), epsilon=epsilon)
        expect_close(compile_and_call(norm, x), x / np.sqrt((x * x).mean() + epsilon) * (table + 1))


def test_any_model_is_quantised_with_a_report(ingot_cli):
    demo = ROOT / "examples/demo"
    report = ingot_cli("compile", demo / "digits.onnx", "-o", "m.so", "--quantize", "int4").stderr
    assert re.search(r"saved 8\d%; their relative error is \d+\.\d+%", report)
    assert "[0,7]" in ingot_cli("run", "m.so", f"--input=@{demo}/seven.npy", "--print-top=1").stdout
