"""Sizes that turn out to be 0 or 1 as the model runs, and so mean something else."""

import itertools

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import ingot
from small_models import parse


def assert_session_agrees(text, feeds):
    model = parse(text).SerializeToString()
    ours, theirs = ingot.InferenceSession(model), onnxruntime.InferenceSession(model)
    for feed in feeds:
        for got, want in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            assert_array_equal(got, want, strict=True)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_every_three_sizes_broadcast_as_in_numpy():
    text = """g (float[a] x, float[b] y, float[c] z) => (float[] t) {
        s = Add(x, y) t = Mul(s, z) }"""
    function = ingot.compile(parse(text))["main"]
    for sizes in itertools.product(range(4), repeat=3):
        x, y, z = map(counting, sizes)
        if len(set(sizes) - {1}) > 1:
            with pytest.raises(ingot.UserError, match="don't broadcast"):
                function(x, y, z)
        else:
            assert_array_equal(function(x, y, z), (x + y) * z, strict=True)


def test_a_broadcast_size_does_not_grow_when_it_meets_its_sources_again():
    text = """g (float[a] x, float[b] y, float[c] z) => (float[] s, float[] v) {
        r = Add(x, y) s = Add(r, z) t = Add(x, s) u = Add(t, r) v = Add(u, z) }"""
    first, last = ingot.compile(parse(text)).jit().outputs
    assert first.shape == last.shape


def test_nothing_found_broadcasts_against_one_match():
    text = """g (float[3] x, float[3] y) => (int64[] z) {
        a = NonZero(x) b = NonZero(y) z = Add(a, b) }"""
    none, one = np.float32([0, 0, 0]), np.float32([0, 1, 0])
    assert ingot.compile(parse(text))["main"](none, one).shape == (1, 0)


MASKS = [np.float32(x) for x in ([0, 1, 0], [1, 0, 1], [0, 0, 0], [0, 0, 1])]
FOUND = "found = NonZero(x) s = Squeeze(found)"


def test_a_session_gives_each_rank_of_a_squeeze():
    text = f"""g (float[3] x, float[3] z) => (float[] y, int64[] t) {{
        {FOUND} y = Gather(x, s) other = NonZero(z) t = Squeeze(other) }}"""
    assert_session_agrees(text, [{"x": x, "z": z} for x in MASKS for z in MASKS])


def test_a_model_that_is_valid_only_for_one_match():
    text = f"""g (float[3] x) => (int64[] y) <int64[1] zero = {{0}}> {{
        {FOUND} u = Unsqueeze(s, zero) y = Concat<axis = 0>(u, zero) }}"""
    session = ingot.InferenceSession(parse(text).SerializeToString())
    assert session.run(None, {"x": MASKS[0]})[0].tolist() == [1, 0]
    with pytest.raises(ingot.UserError, match="rank changes"):
        session.run(None, {"x": MASKS[1]})


def test_an_artifact_needs_no_rank_that_a_reshape_forgets():
    text = (
        f"g (float[3] x) => (int64[] y) <int64[1] all = {{-1}}> {{ {FOUND} y = Reshape(s, all) }}"
    )
    function = ingot.compile(parse(text))["main"]
    for x in MASKS:
        assert_array_equal(function(x), np.flatnonzero(x), strict=True)


@pytest.mark.parametrize("node", ["Identity(s)", "Shape(s)", "Reshape(s, same)"])
def test_an_artifact_never_gives_the_wrong_rank(node):
    text = f"g (float[3] x) => (int64[] y) <int64[1] same = {{0}}> {{ {FOUND} y = {node} }}"
    with pytest.raises(ingot.UserError, match=r"'s' \(Squeeze\).*another rank.*give the node its"):
        ingot.compile(parse(text))["main"](MASKS[0])


RESHAPE = """g (float[a,b] x, float[n] like) => (float[] y) <int64[1] rest = {-1}> {
    n = Shape(like) shape = Concat<axis = 0>(n, rest) y = Reshape(x, shape) }"""


def test_a_computed_zero_copies_a_size_in_a_reshape():
    assert_session_agrees(RESHAPE, [{"x": counting(2, 3), "like": counting(n)} for n in (3, 0, 6)])
    with pytest.raises(ingot.UserError, match="is 0, which copies"):
        ingot.compile(parse(RESHAPE))["main"](counting(2, 3), counting(0))


def test_a_computed_zero_stays_where_a_copy_would_not_fit():
    text = """g (float[a,b] x, float[b,a] like) => (float[] y) {
        shape = Shape(like) y = Reshape(x, shape) }"""
    assert ingot.compile(parse(text))["main"](counting(0, 5), counting(5, 0)).shape == (5, 0)


@pytest.mark.parametrize("equation", ["...ij,...jk->...ik", "bij,bjk->ik", "bij,bjk->b"])
def test_einsum_stretches_a_size_that_turns_out_to_be_1(equation):
    text = f"""g (float[n,2,3] a, float[m,3,4] b) => (float[] y) {{
        y = Einsum<equation = "{equation}">(a, b) }}"""
    function = ingot.compile(parse(text))["main"]
    for n, m in [(3, 1), (1, 3), (3, 3), (0, 1)]:
        a, b = counting(n, 2, 3), counting(m, 3, 4)
        assert_array_equal(function(a, b), np.einsum(equation, a, b), strict=True)


def test_a_scale_that_turns_out_to_have_one_element_serves_the_whole_tensor():
    text = "g (int8[2,3] x, float[k] scale) => (float[2,3] y) { y = DequantizeLinear(x, scale) }"
    x = counting(2, 3).astype(np.int8)
    assert_session_agrees(text, [{"x": x, "scale": counting(k) + 2} for k in (1, 3)])
