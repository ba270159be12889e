"""Sums, means and norms of many elements, against exact ones."""

import numpy as np
import onnx
import pytest

import ingot

pytestmark = pytest.mark.parametrize("target", ["host", "c", "opencl"])


def run(target, nodes, x, **constants):
    sizes = ",".join(map(str, x.shape))
    element = "float" if x.dtype == np.float32 else x.dtype.name
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21]>
        g ({element}[{sizes}] x) => (y) {{ {nodes} }}""")
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return ingot.compile(model, target=target)["main"](x)


def nearly_flat(*shape):
    return 0.7 + 0.02 * np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((10_000_000,), (0,)), ((10_000_000, 3), (0,)), ((2_000_000, 2, 5), (0, 2))],
)
def test_the_mean_of_equal_elements_is_that_element(target, shape, axes):
    y = run(target, "y = ReduceMean(x, axes)", np.full(shape, 0.1, np.float32), axes=axes)
    np.testing.assert_allclose(y, 0.1, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_the_mean_of_integers_does_not_wrap(target, dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (40, 7), dtype)
    x[0], x[1] = limits.max, limits.min
    totals = [sum(row) for row in x.tolist()]
    truncated = [abs(total) // 7 * (1 if total > 0 else -1) for total in totals]
    assert run(target, "y = ReduceMean(x, axes)", x, axes=[1]).ravel().tolist() == truncated


def test_the_norm_of_a_flat_row_is_zero(target):
    x = np.float32([[0.7], [100.1], [1000.1]]).repeat(4096, 1)
    y = run(target, "y = LayerNormalization(x, scale)", x, scale=np.ones(4096, np.float32))
    assert not y.any()


def test_each_prefix_sum(target):
    x = np.full(10_000_000, 0.1, np.float32)
    y = run(target, "y = CumSum(x, axis)", x, axis=0)
    np.testing.assert_allclose(y, np.cumsum(x, dtype=np.float64), rtol=1e-5)


def test_a_product_of_gram_matrices(target):
    x = np.full((2, 10_000_000), 0.3, np.float32)
    y = run(target, "t = Transpose(x) y = MatMul(x, t)", x)
    np.testing.assert_allclose(y, 1e7 * float(x[0, 0]) ** 2, rtol=1e-5)


def test_a_norm_of_the_channels_last_image_that_a_convolution_leaves(target):
    x = nearly_flat(1, 8, 1600, 1600)
    y = run(
        target,
        "c = Conv(x, w) y = GroupNormalization<num_groups = 2>(c, scale, bias)",
        x,
        w=np.eye(8, dtype=np.float32).reshape(8, 8, 1, 1),
        scale=np.ones(8, np.float32),
        bias=np.zeros(8, np.float32),
    )
    groups = x.reshape(2, -1).astype(np.float64)
    expected = (groups - groups.mean(1, keepdims=True)) / np.sqrt(groups.var(1)[:, None] + 1e-5)
    assert np.linalg.norm(y.reshape(2, -1) - expected) < 1e-4 * np.linalg.norm(expected)
