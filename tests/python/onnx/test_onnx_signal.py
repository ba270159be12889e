"""Fourier transforms against NumPy's, and their relatives against ONNX Runtime."""

import numpy as np
import pytest

import ingot
from one_node import Input, Node, floats


def to_complex(x):
    return x.astype(np.float64) @ np.array([1, 1j])[: x.shape[-1]]


def to_parts(z, dtype=np.float32):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def number(value):
    return np.array(value, np.int64)


def assert_transforms(module, n, dtype, error):
    x = np.random.default_rng(n).standard_normal((2, n, 2)).astype(dtype)
    exact = np.fft.fft(to_complex(x))
    actual = to_complex(module.run({"x0": x})["y0"])
    assert np.linalg.norm(actual - exact) <= error * np.linalg.norm(exact), n


# One matrix, several radices, a prime, a prime times a radix, and one whose square fits no memory.
@pytest.mark.parametrize("n", [1, 61, 400, 67, 2 * 1009, 3 * 2**16, 100003])
def test_fixed_length(n):
    assert_transforms(Node("DFT", floats(2, n, 2)).compile(), n, np.float32, 1e-6)


def test_float64():
    node = Node("DFT", Input((2, 6 * 67, 2), np.float64), outputs=[np.float64])
    assert_transforms(node.compile(), 6 * 67, np.float64, 1e-14)


def test_length_chosen_at_run_time():
    module = Node("DFT", floats(2, "n", 2)).compile()
    for n in 1, 2, 64, 65, 108, 109, 500, 100003:
        assert_transforms(module, n, np.float32, 2e-6)
    with pytest.raises(ingot.Error, match="length must be positive"):
        module.run({"x0": np.zeros((2, 0, 2), np.float32)})


@pytest.mark.parametrize("length", [None, 7, 90])
@pytest.mark.parametrize(
    ("parts", "inverse", "onesided", "expected"),
    [
        (1, 0, 1, lambda z, n: to_parts(np.fft.rfft(z.real, n, 0))),
        (1, 1, 0, lambda z, n: to_parts(np.fft.ifft(z, n, 0))),
        (2, 1, 1, lambda z, n: np.float32(np.fft.irfft(z, n, 0))[..., None]),
    ],
    ids=["rfft", "ifft", "irfft"],
)
def test_variants(length, parts, inverse, onesided, expected):
    operands = floats(10, "b", parts), length and number(length), number(-3)
    node = Node("DFT", *operands, inverse=inverse, onesided=onesided)
    node.check([{"b": 1}, {"b": 5}], lambda x: [expected(to_complex(x), length)])


SIGNALS = [{"b": 1, "n": 128}, {"b": 2, "n": 301}]


@pytest.mark.parametrize(
    "node",
    [
        Node("STFT", floats("b", "n", 1), number(5), np.float32(np.hanning(20))),
        Node("STFT", floats("b", "n"), number(32), floats(128), number(128)),
        Node("STFT", floats("b", "n", 1), number(7), None, number(16), onesided=0),
    ],
)
def test_stft(node):
    node.check(SIGNALS)


def test_stft_of_a_complex_signal():
    def reference(x):
        frames = np.lib.stride_tricks.sliding_window_view(to_complex(x), 12, 1)[:, ::7]
        return [to_parts(np.fft.fft(frames))]

    node = Node("STFT", floats("b", "n", 2), number(7), None, number(12), onesided=0)
    node.check(SIGNALS, reference)


@pytest.mark.parametrize(("bands", "length"), [(80, 400), (40, 64)])
def test_mel_weight_matrix(bands, length):
    edges = floats(make=lambda rng, n: n["low"]), floats(make=lambda rng, n: n["high"])
    node = Node("MelWeightMatrix", number(bands), number(length), number(16000), *edges)
    node.check([{"low": 0, "high": 8000}, {"low": 125, "high": 3800}])


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (Node("DFT", floats(1, 8, 3)), "the last of size 1 or 2"),
        (Node("DFT", floats(1, 8, 2), onesided=1), "'onesided' must be 0 for a complex signal"),
        (Node("DFT", floats(1, 8, 2), axis=-1, opset=17), "can't be transformed"),
        (Node("STFT", floats(1, 8, 1), number(0), None, number(4)), "must be positive"),
        (Node("STFT", floats(1, 8, 1), number(1), None, number(9)), "9 doesn't fit 8 samples"),
    ],
)
def test_refusal(node, message):
    with pytest.raises(ingot.UserError, match=message):
        node.compile()
