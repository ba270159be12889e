"""Operators that sample an image, with sizes chosen at run time."""

import numpy as np
import pytest

import ingot
from one_node import Node, floats, integers, weights

SIZES = [{"b": 1, "h": 5, "w": 6, "r": 1}, {"b": 3, "h": 14, "w": 9, "r": 12}]
IMAGE = floats("b", 4, "h", "w")


def boxes(rng, n):
    """In units of half an element. Some reach past the image, and one in three is tiny."""
    start = rng.uniform(-5, 2 * n["w"], (n["r"], 2))
    size = rng.uniform(0, 2 * n["h"], (n["r"], 2))
    size[1::3] /= 40
    return np.hstack([start, start + size])


def images(rng, n):
    return rng.integers(n["b"], size=n["r"])


def roi_align(**attributes):
    operands = IMAGE, floats("r", 4, make=boxes), integers("r", make=images, dtype=np.int64)
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    return Node("RoiAlign", *operands, **options, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"opset": 10},
        {"mode": "max"},
        {"sampling_ratio": 2},
        {"sampling_ratio": 3, "mode": "max", "coordinate_transformation_mode": "output_half_pixel"},
    ],
    ids=str,
)
def test_roi_align(attributes):
    roi_align(**attributes).check(SIZES)


def test_roi_align_with_no_regions_or_a_wrong_image():
    node = roi_align()
    module = node.compile()
    assert module.run(node.sample({**SIZES[0], "r": 0}))["y0"].shape == (0, 4, 2, 3)
    with pytest.raises(ingot.Error, match=r"node 'node'.*out of range"):
        module.run(node.sample(SIZES[0]) | {"x2": np.array([1])})


def test_max_roi_pool():
    regions = floats("r", 5, make=lambda rng, n: np.c_[images(rng, n), boxes(rng, n).round()])
    Node("MaxRoiPool", IMAGE, regions, pooled_shape=[2, 3], spatial_scale=0.5).check(SIZES)


def test_deform_conv():
    operands = IMAGE, weights(6, 2, 3, 2), floats("b", 48, "h", "w"), weights(6)
    options = {"group": 2, "offset_group": 4, "pads": [1, 2, 1, 0], "dilations": [1, 2]}
    Node("DeformConv", *operands, floats("b", 24, "h", "w"), **options).check(SIZES)


def test_deform_conv_in_three_axes():
    """An offset of 1 along one axis moves the padding to the other end."""
    volume, kernel = floats("b", 2, "h", "w", 7), weights(3, 2, 2, 2, 3)
    shift = floats(
        "b", 36, "h", "w", 3, make=lambda *_: np.tile([0, 1, 0], 12)[:, None, None, None]
    )
    plain = Node("Conv", volume, kernel, pads=[1, 0, 0, 0, 1, 0], strides=[1, 1, 2])
    node = Node("DeformConv", volume, kernel, shift, pads=[1, 1, 0, 0, 0, 0], strides=[1, 1, 2])
    node.check(SIZES, lambda x, _: plain.in_onnxruntime(x))


@pytest.mark.parametrize("rounding", ["ceil", "floor"])
def test_symmetric_resize_is_exact_at_whole_positions(rounding):
    def reference(x):
        n, size = len(x), len(x) * 5 // 3
        tenths = 3 * (2 * np.arange(size) + 1 - size) + 5 * (n - 1)
        return [x.take(getattr(np, rounding)(tenths / 10).astype(int), mode="clip")]

    rules = {"coordinate_transformation_mode": "half_pixel_symmetric", "nearest_mode": rounding}
    node = Node("Resize", floats("n"), None, np.float32([5 / 3]), **rules)
    node.check([{"n": n} for n in range(3, 40)], reference)
