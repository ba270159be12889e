"""The functions of `math` and NumPy give in a kernel what they give in Python."""

import itertools
import math

import numpy as np
import pytest

import ingot
from ingot import Buffer


def numpy_functions(a, b):
    return (
        *(np.log2(a), np.log10(a), np.exp2(a), np.arctan2(a, b), np.hypot(a, b), np.cbrt(a)),
        *(np.copysign(a, b), np.fmod(a, b), np.trunc(a), np.sign(a), np.signbit(a), np.rint(a)),
        *(np.round(a), np.square(a), np.radians(a), np.rad2deg(a), np.fmax(a, b), np.fmin(a, b)),
        *(np.logaddexp(a, b), np.clip(a, -1, 2.5), np.clip(a, None, b), np.clip(a, min=b)),
        *(np.isclose(a, b), np.isclose(a, b, atol=1.25, equal_nan=True), np.logical_not(a)),
        *(np.logical_and(a, b), np.logical_or(a, b), np.logical_xor(a, b), np.isnan(a)),
    )


def math_functions(a, b):
    size = abs(a) + 0.5
    return (
        *(math.log2(size), math.log10(size), math.log(size, 3), math.exp2(b), math.atan2(a, b)),
        *(math.hypot(a, b, 2), math.copysign(a, b), math.fmod(b, size), math.trunc(a)),
        *(math.cbrt(a), math.erfc(a), math.radians(a), math.degrees(a), *divmod(b, size)),
        *(math.isclose(a, b), math.isclose(a, b, rel_tol=0.5), math.isclose(a, b, abs_tol=2)),
    )


def integer_functions(a, b):
    return np.fmod(a, b), np.sign(a), np.square(a), np.clip(a, 1, 4), np.trunc(a), np.round(a)


def compare(functions, values, dtype, target="host", rtol=0):
    a, b = np.array([*itertools.product(values, repeat=2)], dtype).T.copy()
    with np.errstate(all="ignore"):
        expected = np.array([*map(functions, a, b)], np.float64)
    count = expected.shape[1]

    @ingot.kernel
    def apply(a: Buffer["n", dtype], b: Buffer["n", dtype], y: Buffer[("n", count), "float64"]):
        for i in range(len(a)):
            for j, value in enumerate(functions(a[i], b[i])):
                y[i, j] = value

    ingot.compile(apply, target)["apply"](a, b, actual := np.empty_like(expected))
    for j in range(count):
        np.testing.assert_allclose(actual[:, j], expected[:, j], rtol, err_msg=f"function {j}")


@pytest.mark.parametrize(
    ("dtype", "target"), [("float16", "host"), ("float32", "host"), ("float64", "c")]
)
def test_numpy_functions(dtype, target):
    limits = np.finfo(dtype)
    values = [0.0, -0.0, 0.3, -1, 1.001, 2.5, -7.75, 12, limits.max / 64, limits.tiny * 1024]
    compare(
        numpy_functions, [*values, math.inf, -math.inf, math.nan], dtype, target, 4 * limits.eps
    )


def test_math_functions():
    compare(math_functions, [0.0, -0.0, 0.3, -1, 2.5, -7.75, 12], "float64", rtol=1e-14)


@pytest.mark.parametrize("dtype", ["int32", "uint8"])
def test_integer_functions(dtype):
    compare(integer_functions, [0, 1, 7, 100, *([-1, -7] if dtype == "int32" else [255])], dtype)


@pytest.mark.parametrize(("dtype", "most"), [("float32", 37), ("float64", 300)])
def test_the_logarithm_of_a_power_is_exact(dtype, most):
    @ingot.kernel
    def logarithms(twos: Buffer["n", dtype], tens: Buffer["n", dtype]):
        for i in range(len(twos)):
            twos[i], tens[i] = math.log2(twos[i]), math.log10(tens[i])

    exponents = range(-most, most + 1)
    twos = np.array([2.0 ** (3 * x) for x in exponents], dtype)
    tens = np.array([float(f"1e{x}") for x in exponents], dtype)
    logarithms(twos, tens)
    assert twos.tolist() == [3 * x for x in exponents]
    assert tens.tolist() == [*exponents]
