"""Operators that choose elements by their values, and Det, each compiled once for all sizes."""

import numpy as np
import pytest

import ingot
from one_node import Input, Node, any_shape, floats, numbers


@pytest.mark.parametrize(
    ("dtype", "axis", "largest"),
    [(np.float32, -1, 1), (np.float32, 0, 0), (np.int64, 1, 1), (np.float16, 1, 0)],
)
def test_top_k_with_ties(dtype, axis, largest):
    operands = [any_shape(dtype, 3), Input((1,), np.int64)]
    node = Node("TopK", *operands, outputs=(dtype, np.int64), axis=axis, largest=largest)
    rng = np.random.default_rng(0)
    for shape, k in [((1, 1, 1), 1), ((9, 40, 33), 7), ((5, 5, 5), 5), ((2, 3, 4), 0)]:
        node.check_on(numbers(rng, shape, dtype), [k])
    for k, cause in [(5, "can't take"), (-1, "'K' must be from 0")]:
        with pytest.raises(ingot.UserError, match=f"'node'.*{cause}"):
            node(numbers(rng, shape, dtype), [k])


@pytest.mark.parametrize(("largest", "order"), [(1, [1, 4, 2, 0, 3]), (0, [0, 3, 2, 1, 4])])
def test_top_k_takes_nan_as_the_largest_and_zeros_as_equal(largest, order):
    x = np.float32([0.0, np.nan, np.inf, -0.0, np.nan])
    node = Node(
        "TopK",
        any_shape(np.float32, 1),
        np.int64([5]),
        outputs=(np.float32, np.int64),
        largest=largest,
    )
    node.check_on(x, expected=[x[order], order])


def test_top_k_with_k_as_an_attribute():
    node = Node("TopK", any_shape(np.float32, 2), outputs=(np.float32, np.int64), opset=9, k=3)
    node.check_on(numbers(np.random.default_rng(1), (4, 11)))


@pytest.mark.parametrize("dtype", [np.float32, np.bool_, np.uint8])
def test_non_zero(dtype):
    node = Node("NonZero", any_shape(dtype, 3), outputs=[np.int64])
    rng = np.random.default_rng(2)
    for shape in [(1, 1, 1), (3, 7, 45), (2, 0, 3)]:
        x = numbers(rng, shape, dtype)
        node.check_on(x, expected=[x.nonzero()])
    node.check_on(np.zeros((2, 2, 2), dtype), expected=[np.zeros((3, 0), np.int64)])


def test_non_zero_of_a_scalar_has_no_rows():
    node = Node("NonZero", any_shape(np.float32, 0), outputs=[np.int64])
    for x, count in [(np.nan, 1), (-0.0, 0), (1e-40, 1)]:
        node.check_on(np.float32(x), expected=[np.zeros((0, count), np.int64)])


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_compress(axis):
    node = Node("Compress", any_shape(np.float32, 2), any_shape(np.bool_, 1), axis=axis)
    rng = np.random.default_rng(3)
    x = numbers(rng, (21, 23))
    for condition in [rng.random(21) < 0.5, np.zeros(9, bool), np.zeros(0, bool), [True]]:
        node.check_on(x, condition, expected=[np.compress(condition, x, axis)])
    with pytest.raises(ingot.UserError, match=r"'node'.*index is out of range"):
        node(x, np.ones(500, bool))


@pytest.mark.parametrize(
    ("dtype", "axis", "in_order"),
    [(np.float32, None, 1), (np.int64, None, 0), (np.int8, 0, 1), (np.float32, -2, 0)],
)
def test_unique(dtype, axis, in_order):
    node = Node(
        "Unique", any_shape(dtype, 3), outputs=(dtype, *[np.int64] * 3), axis=axis, sorted=in_order
    )
    rng = np.random.default_rng(4)
    for shape in [(1, 1, 1), (60, 2, 1), (1, 70, 2), (5, 6, 7)]:
        node.check_on(numbers(rng, shape, dtype))
    y, *lists = node(np.zeros((0, 0, 2), dtype))
    assert y.shape == ((0,) if axis is None else (0, 0, 2))
    assert [x.shape for x in lists] == [(0,)] * 3


def test_unique_takes_all_nans_as_one_value():
    node = Node("Unique", any_shape(np.float32, 1), outputs=(np.float32, *[np.int64] * 3))
    x = np.float32([np.nan, 0.0, 2, -np.nan, -0.0, -np.inf])
    node.check_on(
        x, expected=np.unique(x, return_index=True, return_inverse=True, return_counts=True)
    )


def detections(rng, images, classes, count, centered):
    """On a coarse grid, so that scores tie and overlaps meet the threshold exactly."""
    first = rng.integers(0, 12 + count // 20, (images, count, 2))
    extent = rng.integers(0 if centered else -6, 7, first.shape)
    boxes = np.concatenate([first, extent if centered else first + extent], -1)
    return np.float32(boxes), np.float32(rng.integers(-4, 17, (images, classes, count)) / 16)


BOXES_AND_SCORES = [floats(None, None, 4), any_shape(np.float32, 3)]


@pytest.mark.parametrize("centered", [0, 1])
def test_non_max_suppression(centered):
    limits = [Input((1,), dtype) for dtype in (np.int64, np.float32, np.float32)]
    node = Node(
        "NonMaxSuppression",
        *BOXES_AND_SCORES,
        *limits,
        outputs=[np.int64],
        center_point_box=centered,
    )
    rng = np.random.default_rng(5)
    for sizes in [(1, 1, 1), (2, 3, 70), (1, 2, 900), (2, 2, 0), (0, 2, 3), (2, 0, 3)]:
        inputs = detections(rng, *sizes, centered)
        for most, overlap, score in [(2**63 - 1, 0.25, 0), (5, 0, -1), (0, 0.5, 0), (9, 1, 2)]:
            node.check_on(*inputs, [most], np.float32([overlap]), np.float32([score]))
    with pytest.raises(ingot.UserError, match=r"'node'.*'iou_threshold' must be from 0 to 1"):
        node(*inputs, [1], np.float32([1.5]), np.float32([0]))


@pytest.mark.parametrize("limits", [[], [np.int64(2**63 - 1)], [np.int64([7]), np.float32([0.3])]])
def test_non_max_suppression_without_its_last_inputs(limits):
    node = Node("NonMaxSuppression", *BOXES_AND_SCORES, *limits, outputs=[np.int64])
    node.check_on(*detections(np.random.default_rng(6), 2, 3, 50, centered=False))


def test_non_max_suppression_of_more_boxes_than_a_table_of_pairs_could_hold():
    limits = [np.int64([20]), np.float32([0.5]), np.float32([0.9])]
    node = Node("NonMaxSuppression", *BOXES_AND_SCORES, *limits, outputs=[np.int64])
    boxes, scores = detections(np.random.default_rng(7), 1, 2, 500_000, centered=False)
    scores[..., ::3] = np.nan
    boxes[:, 1::5] = np.nan
    node.check_on(boxes, scores)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_det(dtype):
    node = Node("Det", any_shape(dtype, 3), outputs=[dtype])
    rng = np.random.default_rng(8)
    shapes = [(1, 1, 1), (40, 3, 3), (2, 21, 21), (0, 2, 2), (2, 0, 0)]
    special = [np.eye(4)[::-1], np.eye(4)[[1, 0, 2, 3]], np.ones((4, 4)), np.zeros((4, 4))]
    special.append(np.diag([1e30, 1e30, 1e-30, 1e-30]))
    for x in [*(numbers(rng, shape, dtype) for shape in shapes), dtype(special)]:
        node.check_on(x, expected=[np.linalg.det(x)], rtol=1e-6, atol=1e-9)
    node.check_on(dtype([[[0, 1], [np.nan, 2]]]), expected=[dtype([np.nan])])
    with pytest.raises(ingot.UserError, match=r"'node'.*must have the shape"):
        node(np.ones((1, 2, 3), dtype))
