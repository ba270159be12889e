"""The scatters, Col2Im and the running sums and products, each compiled once for all sizes."""

import numpy as np
import pytest

import ingot
from one_node import Input, Node, any_shape, numbers

OUT_OF_RANGE = r"node 'node'.*index is out of range"


@pytest.mark.parametrize(
    ("reduction", "axis", "dtype"),
    [
        ("none", 0, np.float16),
        ("none", -1, np.float32),
        ("add", 1, np.float32),
        ("add", 0, np.bool_),
        ("mul", 2, np.int32),
        ("max", 0, np.int8),
        ("min", 1, np.float64),
    ],
)
def test_scatter_elements(reduction, axis, dtype):
    operands = [any_shape(dtype, 3), any_shape(np.int32, 3), any_shape(dtype, 3)]
    node = Node("ScatterElements", *operands, outputs=[dtype], axis=axis, reduction=reduction)
    rng = np.random.default_rng(0)
    for shape, updated in [((1, 1, 1), [1, 1, 1]), ((4, 5, 37), [3, 5, 35]), ((2, 3, 4), [0] * 3)]:
        updated[axis] *= 3
        indices = rng.integers(-shape[axis], shape[axis], updated, np.int32)
        node.check_on(numbers(rng, shape, dtype), indices, numbers(rng, updated, dtype))
    for index in (2, -3):
        with pytest.raises(ingot.UserError, match=OUT_OF_RANGE):
            node(np.ones((2, 2, 2), dtype), np.int32([[[index]]]), np.ones((1, 1, 1), dtype))
    with pytest.raises(ingot.UserError, match=r"'node'.*don't fit the data"):
        node(np.ones((2, 2, 2), dtype), np.zeros((3, 3, 3), np.int32), np.ones((3, 3, 3), dtype))


@pytest.mark.parametrize(
    ("reduction", "depth"),
    [("none", 0), ("none", 1), ("none", 3), ("add", 1), ("mul", 2), ("max", 3), ("min", 2)],
)
def test_scatter_nd(reduction, depth):
    operands = [
        any_shape(np.float32, 3),
        Input(
            (
                None,
                None,
                depth,
            ),
            np.int64,
        ),
    ]
    node = Node("ScatterND", *operands, any_shape(np.float32, 5 - depth), reduction=reduction)
    combine = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
    rng = np.random.default_rng(1)
    for shape, outer in [((1, 1, 1), (1, 1)), ((3, 2, 21), (4, 5)), ((2, 2, 2), (0, 3))]:
        data, updates = numbers(rng, shape), numbers(rng, outer + shape[depth:])
        updates.flat[3::17] = np.nan
        sizes = np.int64(shape[:depth])
        indices = rng.integers(-sizes, sizes, (*outer, depth))
        expected = data.copy()
        for i in np.ndindex(outer):
            place = tuple(indices[i])
            expected[place] = combine.get(reduction, lambda _, x: x)(expected[place], updates[i])
        node.check_on(data, indices, updates, expected=[expected])
    if depth:
        with pytest.raises(ingot.UserError, match=OUT_OF_RANGE):
            node(data, np.full((1, 1, depth), 2), numbers(rng, (1, 1, *shape[depth:])))


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter(mode):
    operands = [any_shape(np.float32, 4), any_shape(np.float32, 4), any_shape(np.int64, 1)]
    node = Node("TensorScatter", *operands, opset=24, mode=mode)
    rng = np.random.default_rng(2)
    # There are more heads than places, which must not wrap around as the places do.
    cache = numbers(rng, (3, 6, 4, 17))
    for length, starts in [(1, [3, 0, 1]), (0, [0, 4, 2]), (3, [1, 3, 9]), (2, [0, -1, 0])]:
        update = numbers(rng, (3, 6, length, 17))
        places = np.add.outer(starts, np.arange(length))
        if mode == "linear" and (places % 4 != places).any():
            with pytest.raises(ingot.UserError, match=OUT_OF_RANGE):
                node(cache, update, starts)
            continue
        expected = cache.copy()
        np.put_along_axis(expected, places[:, None, :, None] % 4, update, 2)
        node.check_on(cache, update, starts, expected=[expected])
    with pytest.raises(ingot.UserError, match="longer than the cache"):
        node(cache, numbers(rng, (3, 6, 5, 17)), [0, 0, 0])


def test_max_unpool():
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0]}
    pool = Node("MaxPool", any_shape(np.float32, 4), outputs=(np.float32, np.int64), **window)
    node = Node("MaxUnpool", any_shape(np.float32, 4), any_shape(np.int64, 4), **window)
    rng = np.random.default_rng(3)
    for shape in [(1, 1, 3, 2), (2, 3, 7, 10)]:
        peaks, indices = pool.in_onnxruntime(numbers(rng, shape))
        node.check_on(peaks, indices)
    with pytest.raises(ingot.UserError, match=OUT_OF_RANGE):
        node(peaks, indices + 100)


def test_max_unpool_counts_its_indices_in_the_output_shape():
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    pool = Node("MaxPool", any_shape(np.float32, 4), outputs=(np.float32, np.int64), **window)
    operands = any_shape(np.float32, 4), any_shape(np.int64, 4), Input((4,), np.int64)
    node = Node("MaxUnpool", *operands, **window)
    rng = np.random.default_rng(3)
    for shape in [(1, 1, 5, 5), (2, 3, 7, 10)]:
        node.check_on(*pool.in_onnxruntime(numbers(rng, shape)), np.int64(shape))


@pytest.mark.parametrize(
    ("block", "strides", "dilations", "pads"),
    [
        ([4, 4], [4, 4], [1, 1], [0, 0, 0, 0]),
        ([3, 2], [2, 3], [1, 1], [1, 0, 2, 1]),
        ([3, 2], [2, 3], [2, 2], [2, 1, 0, 3]),
        ([2, 3, 1], [1, 2, 2], [3, 1, 1], [0, 1, 0, 0, 1, 1]),
    ],
    ids=str,
)
def test_col2im(block, strides, dilations, pads):
    rank = len(block)
    operands = [any_shape(np.float32, 3), *[Input((rank,), np.int64)] * 2]
    node = Node("Col2Im", *operands, strides=strides, dilations=dilations, pads=pads)
    rng = np.random.default_rng(4)
    for batch, channels, image in [(1, 1, [5, 4, 3][:rank]), (2, 3, [9, 22, 4][:rank])]:
        padded = np.add(image, pads[:rank]) + pads[rank:]
        blocks = (padded - np.subtract(block, 1) * dilations - 1) // strides + 1
        columns = numbers(rng, (batch, channels, *block, *blocks))
        # ONNX Runtime is no reference: it misplaces the taps of the case with three axes.
        y = np.zeros((batch, channels, *padded), np.float32)
        for i in np.ndindex(*block, *blocks):
            pixel = np.multiply(i[:rank], dilations) + np.multiply(i[rank:], strides)
            y[..., *pixel] += columns[..., *i]
        y = y[..., *map(slice, pads, np.add(pads[:rank], image))]
        x = columns.reshape(batch, -1, np.prod(blocks))
        node.check_on(x, image, block, expected=[y])
    with pytest.raises(ingot.UserError, match=r"'node'.*the input must have the shape"):
        node(x[..., 1:], image, block)


@pytest.mark.parametrize(
    ("op_type", "dtype", "axis", "exclusive", "reverse"),
    [
        ("CumSum", np.float32, 0, 0, 0),
        ("CumSum", np.int64, -1, 1, 0),
        ("CumSum", np.float16, 1, 1, 1),
        ("CumProd", np.float64, 1, 0, 1),
        ("CumProd", np.int32, 2, 1, 1),
    ],
)
def test_running_totals(op_type, dtype, axis, exclusive, reverse):
    operands = [any_shape(dtype, 3), np.int32(axis)]
    node = Node(op_type, *operands, outputs=[dtype], opset=26, exclusive=exclusive, reverse=reverse)
    combine = np.add if op_type == "CumSum" else np.multiply
    rng = np.random.default_rng(5)
    for shape in [(1, 1, 1), (3, 9, 37), (2, 0, 3), (0, 2, 0)]:
        x = numbers(rng, shape, dtype)
        if x.dtype.kind == "f":
            x.flat[50::101] = np.nan
        rows = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        totals = combine.accumulate(np.insert(rows, 0, combine.identity, 0), dtype=dtype)
        totals = (totals[:-1] if exclusive else totals[1:])[:: -1 if reverse else 1]
        node.check_on(x, expected=[np.moveaxis(totals, 0, axis)])
