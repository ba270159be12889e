"""Operators compiled once for sizes chosen at run time, against ONNX Runtime at several sizes."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest

import ingot
from onnx_cases import assert_outputs

SIZES = [(1, 5, 6), (2, 8, 7), (3, 9, 12)]
END = np.iinfo(np.int64).max


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{','.join(map(str, values))}}}>() "


def floats(name, *values):
    return f"{name} = Constant<value = float[{len(values)}] {{{','.join(map(str, values))}}}>() "


def weights(*shape):
    values = np.random.default_rng(0).integers(-3, 4, shape).flat
    return f"k = Constant<value = float{list(shape)} {{{','.join(map(str, values))}}}>() "


def sliced(start, end, step):
    operands = ints("s", start) + ints("e", end) + ints("a", 2) + ints("t", step)
    return operands + "y = Slice(x, s, e, a, t)"


def resized(scale, mode, coordinates, rest=""):
    attributes = f'mode = "{mode}", coordinate_transformation_mode = "{coordinates}" {rest}'
    return floats("s", 1, 1, scale, 2) + f"y = Resize<{attributes}>(x, , s)"


def padded(mode, *pads):
    return ints("p", *pads) + ints("a", 2, 3) + f'y = Pad<mode = "{mode}">(x, p, , a)'


HEIGHT = "h = Shape<start = 2, end = 3>(x) "
POOL = "kernel_shape = [3, 2], strides = [2, 3]"

# Each computes y from x, which is float[n,4,h,w].
GRAPHS = [
    sliced(1, END, 2),
    sliced(-7, -1, 1),
    sliced(END, -END - 1, -1),
    sliced(6, 1, -2),
    # How TensorFlow's exporter writes x[::-1].
    sliced(-1, END, -1),
    sliced(3, 2**31 - 1, -2),
    sliced(8, 3, 1),
    HEIGHT + ints("c", 8) + ints("e", END) + ints("a", 3) + "s = Sub(h, c) y = Slice(x, s, e, a)",
    ints("s", 0, 2, -1) + "y = Reshape(x, s)",
    HEIGHT + ints("m", -1) + "s = Concat<axis = 0>(m, h) y = Reshape(x, s)",
    "y = Flatten<axis = 3>(x)",
    ints("r", 2, 1, 3, 1) + "y = Tile(x, r)",
    "a, y = Split<axis = 2, num_outputs = 2>(x)",
    "y = Concat<axis = 2>(x, x)",
    ints("i", -1, 0, 2) + "y = Gather<axis = 3>(x, i)",
    ints("i", -2) + "y = Gather<axis = 3>(x, i)",
    'y = DepthToSpace<blocksize = 2, mode = "CRD">(x)',
    "y = Trilu(x)",
    padded("constant", 1, -2, 0, 3),
    padded("edge", 2, 0, 1, 3),
    padded("reflect", 2, 4, 3, 0),
    padded("wrap", 2, 1, 3, 0),
    ints("s", 8, 7) + "y = CenterCropPad<axes = [2, 3]>(x, s)",
    weights(6, 2, 3, 3) + 'y = Conv<group = 2, strides = [2, 3], auto_pad = "SAME_LOWER">(x, k)',
    weights(2, 4, 1, 2) + 'y = Conv<strides = [3, 3], auto_pad = "SAME_UPPER">(x, k)',
    weights(4, 1, 2, 3) + "y = Conv<group = 4, dilations = [2, 2], pads = [0, 1, 2, 0]>(x, k)",
    weights(4, 3, 4, 3) + "y = ConvTranspose<group = 2, strides = [2, 2], pads = [1,0,1,2]>(x, k)",
    weights(4, 1, 3, 3) + 'y = ConvTranspose<strides = [2, 3], auto_pad = "SAME_UPPER">(x, k)',
    weights(4, 2, 2, 2)
    + "y = ConvTranspose<strides = [2, 3], dilations = [1, 2], output_padding = [1, 2]>(x, k)",
    f"y = MaxPool<{POOL}, pads = [1, 1, 1, 1], ceil_mode = 1>(x)",
    f"a, i = MaxPool<{POOL}, pads = [1, 0, 1, 1], storage_order = 1>(x) y = Cast<to = 1>(i)",
    f'y = AveragePool<{POOL}, auto_pad = "SAME_UPPER">(x)',
    f"y = AveragePool<{POOL}, pads = [1, 0, 1, 1], ceil_mode = 1>(x)",
    f"y = AveragePool<{POOL}, pads = [1, 0, 1, 1], ceil_mode = 1, count_include_pad = 1>(x)",
    f"y = LpPool<{POOL}, p = 3>(x)",
    resized(3, "nearest", "half_pixel"),
    resized(3, "nearest", "asymmetric", ', nearest_mode = "floor"'),
    resized(1.5, "nearest", "asymmetric"),
    resized(0.5, "linear", "pytorch_half_pixel"),
    resized(0.5, "linear", "half_pixel", ", antialias = 1"),
    resized(2, "linear", "align_corners"),
    resized(0.5, "linear", "align_corners"),
    resized(1.25, "cubic", "align_corners"),
    resized(1.25, "cubic", "half_pixel_symmetric", ", exclude_outside = 1"),
    ints("s", 4, 9) + 'y = Resize<mode = "linear", axes = [2, 3]>(x, , , s)',
    "d = Shape(x) " + ints("f", 1, 1, 2, 3) + "s = Mul(d, f) y = Resize(x, , , s)",
    "y = LRN<size = 3, alpha = 0.5>(x)",
    "y = MeanVarianceNormalization(x)",
    ints("a", 0, 2) + "y = ReduceLogSumExp(x, a)",
    "y = Hardmax<axis = 2>(x)",
    'y = Einsum<equation = "nchw,ndhw,...w->dc...">(x, x, x)',
    "y = Attention<is_causal = 1>(x, x, x)",
    "c = Size(x) z = Constant<value_int = 3>() r = Range(z, c, z) y = Cast<to = 1>(r)",
    # How PyTorch exports expand(-1, 4, h, w).
    "d = Shape<start = 1>(x) "
    + ints("m", -1)
    + ints("o", 1)
    + "s = Concat<axis = 0>(m, d) e = Equal(s, m) t = Where(e, o, s) "
    + "g = GlobalMaxPool(x) y = Expand(g, t)",
    # Padding to a multiple of 4.
    HEIGHT
    + ints("c", 4)
    + ints("z", 0)
    + ints("a", 2)
    + "r = Mod(h, c) m = Neg(r) e = Mod(m, c) p = Concat<axis = 0>(z, e) y = Pad(x, p, , a)",
]


def parse(nodes):
    text = (
        f'<ir_version: 11, opset_import: ["": 23]> g (float[n,4,h,w] x) => (float[] y) {{{nodes}}}'
    )
    return onnx.parser.parse_model(text).SerializeToString()


def case_name(nodes):
    return "-".join(re.findall(r"= (?!Constant)([A-Z]\w+)[<(]", nodes))


@pytest.mark.parametrize("nodes", GRAPHS, ids=case_name)
def test_one_module_serves_all_sizes(nodes):
    model = parse(nodes)
    module = ingot.compile(model).jit()
    session = onnxruntime.InferenceSession(model)
    rng = np.random.default_rng(1)
    for n, h, w in SIZES:
        # Multiples of 1/8, so that sums of products are exact in any order.
        inputs = {"x": (rng.integers(-16, 17, (n, 4, h, w)) / 8).astype(np.float32)}
        expected = {"y": session.run(None, inputs)[0]}
        assert_outputs(module.run(inputs), expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (ints("i", 5) + "y = Gather<axis = 2>(x, i)", "the index 5 is outside an axis"),
        (ints("s", 2, 2) + "a, y = Split<axis = 2>(x, s)", "can't split an axis"),
        (ints("s", 7, -1) + "y = Reshape(x, s)", "can't reshape"),
        ("y = SpaceToDepth<blocksize = 2>(x)", "must be a multiple of 2"),
        ("y = MaxPool<kernel_shape = [6, 6]>(x)", "a window of 6 doesn't fit"),
        ("y = MaxPool<kernel_shape = [6, 6], ceil_mode = 1>(x)", "a window of 6 doesn't fit"),
        (padded("edge", -3, 0, -3, 0), "crops more than the whole axis"),
        ("y = Squeeze(x)", "another rank when n is 1"),
    ],
)
def test_sizes_that_do_not_fit_are_refused_when_the_model_runs(nodes, cause):
    module = ingot.compile(parse(nodes)).jit()
    with pytest.raises(ingot.UserError, match=f"node '.' .*{cause}"):
        module.run({"x": np.zeros((1, 4, 5, 6), np.float32)})
