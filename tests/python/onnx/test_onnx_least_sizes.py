"""Once an operator has ruled out the smallest sizes, later sizes stay simple."""

import numpy as np
import pytest

import ingot
from small_models import parse

# A window of 3 needs n >= 3.
PRELUDE = """
    windows = MaxPool<kernel_shape = [3]>(x)
    n = Shape<start = 2>(x)
    zero = Constant<value = int64[1] {0}>()
    two = Constant<value = int64[1] {2}>()
    three = Constant<value = int64[1] {3}>()
    end = Constant<value = int64[1] {9223372036854775807}>()
    fewer = Sub(n, three)
"""


def compiled(nodes):
    model = parse(f"g (float[1,1,n] x) => (float[] y, float[] windows) {{ {PRELUDE} {nodes} }}")
    return ingot.compile(model).jit()


@pytest.mark.parametrize(
    ("nodes", "size", "expected"),
    [
        ("y = Slice(x, fewer, end, two)", 3, lambda x: x[-3:]),
        ("y = Slice(x, three, end, two)", "n - 3", lambda x: x[3:]),
        ("y = Slice(x, zero, fewer, two)", "n - 3", lambda x: x[:-3]),
        # Truncating division is a Sym only where the dividend's sign is known.
        (
            "half = Div(fewer, three) y = Slice(x, zero, half, two)",
            "(n/3) - 1",
            lambda x: x[: len(x) // 3 - 1],
        ),
        (
            "r = Range(zero, fewer, three) y = Cast<to = 1>(r)",
            "((n + 2)/3) - 1",
            lambda x: x[:-3:3],
        ),
    ],
)
def test_a_size_counts_on_earlier_requirements(nodes, size, expected):
    module = compiled(nodes)
    assert module.outputs[0].shape[-1] == size
    for n in [3, 4, 11]:
        x = np.arange(n, dtype=np.float32)
        y = module.run({"x": x.reshape(1, 1, n)})["y"]
        np.testing.assert_array_equal(y.ravel(), expected(x))
    with pytest.raises(ingot.UserError, match="a window of 3 doesn't fit"):
        module.run({"x": np.zeros((1, 1, 2), np.float32)})
