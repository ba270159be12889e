"""ingot.testing's own assertions."""

import ml_dtypes
import numpy as np
import pytest

import ingot
from ingot.nn import Shape
from ingot.testing import Mismatch, check_layer, check_model, expect_close, expect_equal_shapes

FLOATS = ["float64", "float32", "float16", "bfloat16", "complex64", "complex128"] + [
    f"float8_{x}" for x in ("e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz")
]


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_pass_relatively_or_by_half_absolutely(dtype):
    def compare(a, b, tolerance):
        expect_close(np.array([a, np.nan], dtype), np.array([b, np.nan], dtype), tolerance)

    compare(8, 10, 0.21)
    compare(0, 0.25, 0.51)
    for pair in [(8, 10, 0.19), (0, 0.25, 0.49), (1, np.nan, 9)]:
        with pytest.raises(Mismatch, match="1 of 2"):
            compare(*pair)


@pytest.mark.parametrize("dtype", ["bool", "int4", "uint4", "uint8", "int64"])
def test_integers_are_exact(dtype):
    expect_close(ingot.tensor(np.array([0, 1], dtype)), np.array([0, 1], dtype))
    with pytest.raises(Mismatch):
        expect_close(np.array([0, 1], dtype), np.array([1, 1], dtype), 9)


def test_what_must_match():
    expect_close(np.float16([1]), np.array([1], ml_dtypes.bfloat16))
    pairs = [
        (np.float32([1]), np.float64([1])),
        (np.int8([1]), np.int8([[1]])),
        (np.int64([2**60]), np.int64([2**60 + 1])),
        (np.float32([np.inf]), np.float32([1e38])),
    ]
    for pair in pairs:
        with pytest.raises(Mismatch):
            expect_close(*pair)
    expect_equal_shapes(np.int8([1]), Shape("int8", 1))
    with pytest.raises(Mismatch, match="a=1"):
        expect_equal_shapes(Shape("int8", a=1), Shape("int8", b=1))


def test_a_failure_shows_the_first_and_the_worst():
    expected = np.arange(12.0).reshape(3, 4)
    actual = expected.copy()
    actual[0, 3], actual[2, 1] = 3.5, 90
    with pytest.raises(
        AssertionError, match=r"(?s)2 of 12.*first at \[0, 3\].*1 2 >3.5< 4 5.*worst at \[2, 1\]"
    ):
        expect_close(actual, expected)


X = np.float32([1, 2])
ACTIVATIONS = {"a.in.0": X, "a.in.1": X, "a.out.0": 2 * X, "a.out.1": X * X, "other.0": -X}


def test_layers():
    check_layer(lambda x, y: (x + y, x * y), None, ACTIVATIONS, "a")
    check_layer(lambda *both: both[0] - 2 * both[1], None, ACTIVATIONS, "a", outputs="other")
    with pytest.warns(UserWarning, match="has 1 (inputs|outputs), and the activations have 2"):
        check_layer(lambda x: 2 * x, None, ACTIVATIONS, "a")
    with pytest.raises(Mismatch, match=r"(?s)a\.out\.0.*a\.out\.1"):
        check_layer(lambda x, y: (x, y), None, ACTIVATIONS, "a")
    with pytest.raises(Mismatch, match=r"nothing.*'a\.in\.0'"):
        check_layer(lambda x: x, None, ACTIVATIONS, "b")
    with pytest.raises(Mismatch, match="no layer"):
        check_model({"b": abs}, None, ACTIVATIONS)
