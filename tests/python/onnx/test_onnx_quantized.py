"""Quantised operators, against ONNX Runtime or against their formulas in NumPy."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import ingot


@pytest.fixture
def random():
    return np.random.default_rng(1)


def integers(random, shape, dtype="uint8", limit=256):
    return random.integers(0, limit, shape, np.uint8).view(dtype)


def scales(random, shape=(), dtype=np.float32):
    return random.uniform(0.01, 0.03, shape).astype(dtype)


def one_node(name, first, *constants, opset=21, **attributes):
    """Only the first operand is an input. None leaves an operand out."""
    domain, _, op_type = name.rpartition(".")
    names = ["" if x is None else f"c{i}" for i, x in enumerate(constants)]
    element = helper.np_dtype_to_tensor_dtype(first.dtype)
    graph = helper.make_graph(
        [helper.make_node(op_type, ["x", *names], ["y"], domain=domain, **attributes)],
        name,
        [helper.make_tensor_value_info("x", element, first.shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(x, n) for n, x in zip(names, constants, strict=True) if n],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run(name, x, *constants, **attributes):
    return ingot.compile(one_node(name, x, *constants, **attributes)).jit().run({"x": x})["y"]


def compare(name, x, *constants, tolerance=0, **attributes):
    options = onnxruntime.SessionOptions()
    # Without it, sums of uint8 times int8 saturate on some CPUs.
    options.add_session_config_entry("session.x64quantprecision", "1")
    model = one_node(name, x, *constants, **attributes).SerializeToString()
    (expected,) = onnxruntime.InferenceSession(model, options).run(None, {"x": x})
    actual = run(name, x, *constants, **attributes)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert len(np.unique(expected)) > 3
    np.testing.assert_allclose(np.float64(actual), np.float64(expected), rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [((), {}), ((1,), {}), ((7,), {}), ((5,), {"axis": -1}), ((2, 3, 5), {"block_size": 3})],
)
def test_each_granularity(random, dtype, shape, attributes):
    parameters = scales(random, shape), integers(random, shape, dtype)
    x = random.normal(0, 3, (2, 7, 5)).astype(np.float32)
    compare("QuantizeLinear", x, *parameters, **attributes)
    compare("DequantizeLinear", integers(random, x.shape, dtype), *parameters, **attributes)


@pytest.mark.parametrize("dtype", ["int2", "uint4", "int4", "int16"])
def test_ties_go_to_even_before_the_zero_point_and_then_saturate(dtype):
    x = np.float32([-np.inf, -1e20, -1.5, -0.5, 0.5, 1.5, 2.5, 1e20, np.inf])
    low, high = {"int2": (-2, 1), "uint4": (0, 15), "int4": (-8, 7)}.get(dtype, (-32768, 32767))
    y = run("QuantizeLinear", x, np.float32(1), np.ones((), dtype), opset=25)
    assert y.astype(int).tolist() == np.clip(np.rint(x) + 1, low, high).tolist()


def test_the_precision_of_the_division():
    x, scale = np.float16([2052]), np.float16(1 / 3)
    int16 = {"output_dtype": TensorProto.INT16, "opset": 23}
    assert run("QuantizeLinear", x, scale, **int16) == x / scale == 6156
    assert run("QuantizeLinear", x, scale, precision=TensorProto.FLOAT, **int16) == 6158


def test_float4_with_scales_that_are_powers_of_two(random):
    x = integers(random, (3, 8), "float4_e2m1fn", 16)
    scale = (integers(random, (3, 2), limit=8) + 124).view("float8_e8m0fnu")
    blocks = {"block_size": 4, "opset": 24}
    y = run("DequantizeLinear", x, scale, output_dtype=TensorProto.FLOAT, **blocks)
    np.testing.assert_array_equal(y, np.float32(x) * np.float32(scale).repeat(4, axis=1))
    back = run("QuantizeLinear", y, scale, output_dtype=TensorProto.FLOAT4E2M1, **blocks)
    np.testing.assert_array_equal(np.float32(back), np.float32(x))


@pytest.mark.parametrize(
    ("a_shape", "a_zero_shape", "b_shape", "b_zero_shape"),
    [
        ((9, 9), (9,), (9, 9), (9,)),
        ((2, 3, 40), (2, 3, 1), (2, 40, 19), (2, 1, 19)),
        ((2, 3, 40), (), (40,), (1,)),
        ((40,), (), (2, 40, 19), (19,)),
        ((40,), (1,), (40,), ()),
    ],
)
def test_zero_points_of_rows_and_columns(random, a_shape, a_zero_shape, b_shape, b_zero_shape):
    a, a_zero = (integers(random, shape) for shape in (a_shape, a_zero_shape))
    b, b_zero = (integers(random, shape, "int8") for shape in (b_shape, b_zero_shape))
    rows = a_zero[:, None] if a_zero.ndim == 1 and a.ndim == 2 else a_zero
    expected = (a.astype(np.int32) - rows) @ (b.astype(np.int32) - b_zero)
    np.testing.assert_array_equal(run("MatMulInteger", a, b, a_zero, b_zero), expected, strict=True)


def test_sums_are_exact_beyond_float32():
    a, b = np.full((2, 4099), 255, np.uint8), np.full((4099, 17), -127, np.int8)
    assert (run("MatMulInteger", a, b) == 4099 * 255 * -127).all()


@pytest.mark.parametrize("columns", [(), (19,)])
def test_products_with_scales(random, columns):
    a = integers(random, (5, 40)), scales(random), np.uint8(131)
    b = integers(random, (40, 19)), scales(random, columns), integers(random, columns)
    y = np.float32(0.7), np.uint8(101)
    bias = random.normal(size=19).astype(np.float32)
    compare("QLinearMatMul", *a, *b, *y)
    interleaved = [x for pair in zip(a, b, strict=True) for x in pair]
    compare("com.microsoft.MatMulIntegerToFloat", *interleaved, bias, tolerance=1e-4)
    real = random.normal(size=(2, 5, 40)).astype(np.float32)
    compare("com.microsoft.DynamicQuantizeMatMul", real, *b, bias, tolerance=1e-4)
    gemm = "com.microsoft.QGemm", *a, b[0].T, *b[1:], np.int32(bias * 9999)
    compare(*gemm, *y, transB=1, alpha=0.5)
    compare(*gemm, transB=1, tolerance=1e-4)


@pytest.mark.parametrize(
    ("channels", "attributes"),
    [
        (6, {"pads": [1, 2, 0, 1]}),
        (3, {"group": 2, "strides": [2, 1], "auto_pad": "SAME_LOWER"}),
        (1, {"group": 6, "dilations": [2, 2], "pads": [2, 2, 2, 2]}),
    ],
)
def test_convolutions_pad_with_the_zero_point(random, channels, attributes):
    x, weights = integers(random, (2, 6, 8, 9)), integers(random, (6, channels, 3, 3))
    x_zero, weights_zero = np.uint8(131), np.uint8(120)
    compare("ConvInteger", x, weights, x_zero, weights_zero, **attributes)
    operands = x, scales(random), x_zero, weights, scales(random, 6), np.full(6, weights_zero)
    bias = random.integers(-9999, 9999, 6, np.int32)
    compare("QLinearConv", *operands, np.float32(0.3), np.uint8(99), bias, **attributes)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_operators_between_scales(random, dtype):
    middle = np.array(3 if dtype == "int8" else 131, dtype)
    a = integers(random, (2, 3, 4, 5), dtype), scales(random), middle
    b = integers(random, (4, 1), dtype), scales(random), middle
    for name in "QLinearAdd", "QLinearMul":
        compare(f"com.microsoft.{name}", *a, *b, scales(random), middle)
    for last in 0, 1:
        pool = "com.microsoft.QLinearGlobalAveragePool"
        compare(pool, *a, scales(random), middle, channels_last=last)
    compare("com.microsoft.DequantizeLinear", *a)
    compare("com.microsoft.QuantizeLinear", np.float32(a[0]) / 99, *a[1:])


def n_bits(random, bits, depth, columns, block_size=16):
    blocks = -(-depth // block_size)
    weights = integers(random, (columns, blocks, block_size * bits // 8))
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block_size}
    return weights, scales(random, (columns, blocks)) * 16 / 2**bits, attributes


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(("rows", "depth", "columns"), [((2, 3), 40, 7), ((1,), 272, 300)])
def test_matmul_n_bits(random, bits, has_zero_points, rows, depth, columns):
    weights, scale, attributes = n_bits(random, bits, depth, columns)
    a = random.normal(size=(*rows, depth)).astype(np.float32)
    zero = integers(random, (columns, -(-scale.shape[1] * bits // 8))) if has_zero_points else None
    operands = a, weights, scale, zero, None, scales(random, columns)
    compare("com.microsoft.MatMulNBits", *operands, tolerance=1e-4, **attributes)


def test_matmul_n_bits_with_groups_float_zero_points_and_float16(random):
    weights, scale, attributes = n_bits(random, 4, 256, 200)
    a = random.normal(size=(3, 256)).astype(np.float32)
    groups = random.permutation(np.arange(256, dtype=np.int32) // 16)
    name = "com.microsoft.MatMulNBits"
    packed = integers(random, (200, 8))
    zero = np.float32(np.stack([packed & 15, packed >> 4], axis=-1).reshape(200, 16))
    for rest in [zero + 0.25], [None, groups], [zero, groups]:
        compare(name, a, weights, scale, *rest, tolerance=1e-4, **attributes)
    # ONNX Runtime's results for these two differ, though the zero points are the same.
    both = (run(name, a, weights, scale, x, groups, **attributes) for x in (packed, zero))
    np.testing.assert_array_equal(*both)
    compare(name, np.float16(a), weights, np.float16(scale.ravel()), tolerance=2**-8, **attributes)
    with pytest.raises(ingot.UserError, match="out of range"):
        run(name, a, weights, scale, None, groups + 1, **attributes)


def dump_of(model, folder, **options):
    """The module, and the text of its graph once the kernels are picked."""
    module = ingot.compile(model, dump_to=folder, **options).jit()
    return module, "".join(path.read_text() for path in folder.glob("*-grouped-products.txt"))


@pytest.mark.parametrize(
    ("level", "options", "rounds"),
    [(0, {}, False), (3, {}, False), (4, {}, True), (0, {"quantize": "int4"}, True)],
)
def test_matmul_n_bits_rounds_its_input_only_where_asked(random, tmp_path, level, options, rounds):
    weights, scale, attributes = n_bits(random, 4, 256, 300, block_size=64)
    a = random.normal(size=(9, 256)).astype(np.float32)
    name = "com.microsoft.MatMulNBits"
    model = one_node(name, a, weights, scale, accuracy_level=level, **attributes)
    module, graph = dump_of(model, tmp_path, **options)
    assert "grouped_product(4 bits, planar groups of 64" in graph
    assert ("as f32" not in graph) == rounds

    rows = a.reshape(9, 4, 64)
    if rounds:
        step = np.abs(rows).max(axis=-1, keepdims=True) / np.float32(127)
        rows = np.round(rows * (1 / step)) * step
    codes = np.stack([weights & 15, weights >> 4], axis=-1).reshape(300, 4, 64)
    expected = np.einsum("mgk,ngk->mn", np.float64(rows), (codes - 8.0) * scale[..., None])
    np.testing.assert_allclose(module.run({"x": a})["y"], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("level", [0, 4])
def test_verify_agrees_with_matmul_n_bits(random, tmp_path, ingot_cli, level):
    weights, scale, attributes = n_bits(random, 4, 256, 40, block_size=32)
    operands = np.zeros((9, 256), np.float32), weights, scale, integers(random, (40, 4))
    model = one_node("com.microsoft.MatMulNBits", *operands, accuracy_level=level, **attributes)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    ingot_cli("verify", tmp_path / "model.onnx", "--fill-mode", "random")


@pytest.mark.parametrize(
    ("dtype", "bits", "has_zero_points", "transposed", "real"),
    [
        ("int4", 4, False, False, np.float32),
        ("int4", 4, True, True, np.float16),
        ("uint4", 4, True, False, np.float32),
        ("uint8", 8, False, True, np.float32),
        ("int8", 8, True, False, np.float32),
    ],
)
def test_blocks_that_are_dequantized_for_a_product(
    random, tmp_path, dtype, bits, has_zero_points, transposed, real
):
    depth, columns = 1040, 1000
    codes = integers(random, (depth, columns), dtype, 2**bits)
    scale = scales(random, (33, columns), real) / 2**bits
    zero = integers(random, scale.shape, dtype, 2**bits)
    a = random.normal(size=(3, depth)).astype(real)
    parts = [codes, scale, zero][: 2 + has_zero_points]
    stored = [np.ascontiguousarray(x.T) if transposed else x for x in parts]
    model = one_node("DequantizeLinear", a, *stored, axis=int(transposed), block_size=32)
    del model.graph.node[0].input[0]
    model.graph.node[0].output[0] = "w"
    model.graph.node.append(helper.make_node("Gemm", ["x", "w"], ["y"], transB=int(transposed)))
    module, graph = dump_of(model, tmp_path)
    assert f"grouped_product({bits} bits" in graph
    assert "as f32" in graph

    def spread(x):
        return np.repeat(x.astype(np.float64), 32, axis=0)[:depth]

    matrix = (codes.astype(np.float64) - spread(zero) * has_zero_points) * spread(scale)
    tolerance = 1e-5 if real == np.float32 else 1e-3
    np.testing.assert_allclose(module.run({"x": a})["y"], a @ matrix, rtol=0, atol=tolerance)
    ingot.compile(model).export_library(tmp_path / "model.so")
    assert (tmp_path / "model.so").stat().st_size < model.ByteSize() + 100_000


@pytest.mark.parametrize(("dtype", "per_byte"), [("int4", 1), ("uint8", 2)])
def test_a_table_in_blocks_stays_packed_and_exact(random, tmp_path, dtype, per_byte):
    table = integers(random, (1000, 1024 // per_byte), dtype, 16**per_byte)
    indices = np.array([0, 999, 7])
    name = "com.microsoft.GatherBlockQuantized"
    model = one_node(name, indices, table, scales(random, (1000, 32)), block_size=32)
    model.graph.node[0].input[:2] = "c0", "x"
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": indices})
    for options in {}, {"quantize": "int8"}:
        compiled = ingot.compile(model, **options)
        np.testing.assert_array_equal(compiled.jit().run({"x": indices})["y"], expected)
        compiled.export_library(tmp_path / "model.so")
        assert (tmp_path / "model.so").stat().st_size < model.ByteSize() + 100_000


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_packed_weights_stay_packed(random, tmp_path, bits):
    weights, scale, attributes = n_bits(random, bits, 1024, 1024, block_size=64)
    a = np.zeros((4, 1024), np.float32)
    model = one_node("com.microsoft.MatMulNBits", a, weights, scale, **attributes)
    ingot.compile(model).export_library(tmp_path / "model.so")
    assert (tmp_path / "model.so").stat().st_size < model.ByteSize() + 100_000


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits", "gather_axis", "quantize_axis"),
    [
        ("int4", 4, 0, 2),
        ("uint4", 4, 2, 2),
        ("int4", 4, 2, 0),
        ("uint8", 4, 0, 2),
        ("uint8", 8, 0, 2),
    ],
)
def test_gather_block_quantized(random, has_zero_points, dtype, bits, gather_axis, quantize_axis):
    per_byte, limit = (8 // bits, 256) if dtype == "uint8" else (1, 16)
    blocks = [20, 2, 48]
    blocks[quantize_axis] = -(-blocks[quantize_axis] // 16)
    zero = integers(random, (*blocks[:2], -(-blocks[2] // per_byte)), dtype, limit)
    indices = np.array([[0, 19], [-1, 7]])
    operands = integers(random, (20, 2, 48 // per_byte), dtype, limit), scales(random, blocks)
    model = one_node(
        "com.microsoft.GatherBlockQuantized",
        indices,
        *operands,
        zero if has_zero_points else None,
        bits=bits,
        block_size=16,
        gather_axis=gather_axis,
        quantize_axis=quantize_axis,
    )
    model.graph.node[0].input[:2] = "c0", "x"
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": indices})
    actual = ingot.compile(model).jit().run({"x": indices})["y"]
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_parameters_that_do_not_fit_are_refused(random):
    x, one = np.zeros((4, 6), np.float32), np.float32(1)
    weights, scale, attributes = n_bits(random, 4, 6, 3)
    n_bits_op = "com.microsoft.MatMulNBits"
    for message, operands, options in [
        (r"one element or the shape \[6\]", ("QuantizeLinear", x, scales(random, 4)), {}),
        (r"the shape \[4,2\]", ("QuantizeLinear", x, scales(random, (4, 3))), {"block_size": 4}),
        ("is negative", ("QuantizeLinear", x, one), {"block_size": -1}),
        ("the result's type, ui8", ("QuantizeLinear", x, one, np.int8(0)), {"output_dtype": 2}),
        ("must have one type", ("DequantizeLinear", np.int8(x), one, np.uint8(0)), {}),
        ("one integer type", ("MatMulInteger", x, x.T), {}),
        ("'B' must have 3 rows of 8", (n_bits_op, x, weights[:2], scale), attributes),
        ("must be 2, 4 or 8", (n_bits_op, x, weights, scale), attributes | {"bits": 3}),
    ]:
        with pytest.raises(ingot.UserError, match=message):
            run(*operands, **options)
