"""Published cases, and comparing a model's outputs with expected ones."""

import functools

import numpy as np

import ingot

REAL_MODELS = ["mnist-8", "paddleocr-cls", "yunet-n-320", "magika-v3_3", "silero-vad"]


@functools.cache
def published_cases(kind):
    """ONNX's own tests, sorted by name."""
    from onnx.backend.test.loader import load_model_tests

    # Building the cases overflows and divides by zero on purpose.
    with np.errstate(all="ignore"):
        return sorted(load_model_tests(kind=kind), key=lambda case: case.name)


def assert_outputs(actual, expected, *, rtol, atol):
    assert actual.keys() == expected.keys()
    for name, want in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        if want.dtype.kind in "biuO" or want.dtype.itemsize == 1:
            exact = (x.astype(np.float32) if x.itemsize == 1 else x for x in (got, want))
            np.testing.assert_array_equal(*exact, err_msg=name)
        else:
            wide = got.astype(np.float64), want.astype(np.float64)
            np.testing.assert_allclose(*wide, rtol=rtol, atol=atol, err_msg=name)


def load_folder(folder):
    arrays = (dict(np.load(folder / name)) for name in ("inputs.npz", "expected.npz"))
    return folder / "model.onnx", *arrays


def compile_case(model, inputs, target, **options):
    """Gives the executable, and the inputs that it takes. Some decide axes or ranks."""
    try:
        return ingot.compile(model, target, **options), inputs
    except ingot.UserError:
        integers = {name: x for name, x in inputs.items() if x.dtype.kind in "bi"}
        others = {name: x for name, x in inputs.items() if name not in integers}
        return ingot.compile(model, target, constants=integers, **options), others
