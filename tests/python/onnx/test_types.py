"""The narrow element types against ml_dtypes: all their values, and all points of rounding."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ingot
import small_models

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FLOATS = [*FLOAT8, "float8_e8m0fnu", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in cast:RuntimeWarning")


def number(name):
    return helper.np_dtype_to_tensor_dtype(np.dtype(name))


def every_value(name):
    info = ml_dtypes.finfo if name in FLOATS else ml_dtypes.iinfo
    return np.arange(2 ** info(name).bits, dtype=np.uint8).view(name)


def boundaries(name, wide=np.float32):
    """Each value, each midpoint, the neighbours of both, and what lies beyond the ends."""
    values = every_value(name).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    last_step = values[-1] - values[-2]
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2, [values[-1] + last_step / 2]])
    points = np.concatenate([points, [values[-1] * 1.5, values[-1] * 2, 0, np.inf]]).astype(wide)
    points = np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf)])
    return np.concatenate([points, -points, [np.nan]], dtype=wide)


def apply(op_type, x, opset=26, **attributes):
    """Compiled code gives the result, and constant folding by the interpreter must agree."""
    graph = helper.make_graph(
        [helper.make_node(op_type, [name], [f"{name}_out"], **attributes) for name in "xc"],
        "both",
        [helper.make_tensor_value_info("x", number(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info(name) for name in ("x_out", "c_out")],
        [numpy_helper.from_array(x, "c")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    compiled, folded = ingot.compile(model).jit().run({"x": x}).values()
    assert_same(compiled, folded)
    return compiled


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    numbers = ~np.isnan(expected.astype(np.float64))
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64))
    assert actual[numbers].tobytes() == expected[numbers].tobytes()


@pytest.mark.parametrize("name", FLOATS + INTEGERS)
def test_every_value_widens_exactly(name):
    x = every_value(name)
    assert_same(apply("Cast", x, to=number("float32")), x.astype(np.float32))


@pytest.mark.parametrize("name", FLOAT8)
def test_float8_overflows_or_saturates(name):
    x, largest = boundaries(name), float(ml_dtypes.finfo(name).max)
    assert_same(apply("Cast", x, to=number(name), saturate=0), x.astype(name))
    saturated = np.clip(x, -largest, largest).astype(name)
    assert_same(apply("Cast", x, to=number(name)), saturated)
    if name.endswith("fnuz"):
        saturated[np.isinf(x)] = np.nan
    assert_same(apply("Cast", x, opset=23, to=number(name)), saturated)


def test_float4_saturates_and_takes_nan_for_zero():
    x = boundaries("float4_e2m1fn")
    expected = np.where(np.isnan(x), 0, x).astype("float4_e2m1fn")
    assert_same(apply("Cast", x, to=number("float4_e2m1fn")), expected)


@pytest.mark.parametrize("name", FLOAT8)
def test_float64_is_rounded_once(name):
    values = every_value(name)[:100].astype(np.float64)
    middles = (values[1:] + values[:-1]) / 2
    x = np.concatenate([np.nextafter(middles, 0), np.nextafter(middles, np.inf)])
    expected = np.concatenate([values[:-1], values[1:]]).astype(name)
    assert_same(apply("Cast", x, to=number(name), saturate=0), expected)


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_scales_round_to_powers_of_two(mode, saturate):
    x = boundaries("float8_e8m0fnu")
    inside = np.clip(x.astype(np.float64), 2.0**-127, 2.0**127)
    fraction, exponent = np.frexp(inside)
    up = {"up": fraction > 0.5, "down": False, "nearest": fraction >= 0.75}[mode]
    expected = np.where(np.isnan(x) if saturate else inside != x, 255, exponent + 126 + up)
    actual = apply("Cast", x, to=number("float8_e8m0fnu"), round_mode=mode, saturate=saturate)
    np.testing.assert_array_equal(actual.view(np.uint8), expected)


@pytest.mark.parametrize("name", INTEGERS)
def test_small_integers_wrap_and_ignore_the_spare_bits(name):
    x = np.arange(-128, 128, dtype=np.int8)
    assert_same(apply("Cast", x, to=number(name)), x.astype(name))
    assert_same(apply("Cast", x.view(name), to=number("int8")), x.view(name).astype(np.int8))


@pytest.mark.parametrize("name", FLOAT8)
def test_infinities_and_nans_are_found(name):
    x = every_value(name)
    assert_same(apply("IsNaN", x), np.isnan(x))
    assert_same(apply("IsInf", x), np.isinf(x))


def test_bit_casts_keep_the_bits_and_the_width():
    for source, target in ("int4", "float4_e2m1fn"), ("uint2", "int2"), ("float8_e5m2", "int8"):
        x = every_value(source)
        assert_same(apply("BitCast", x, to=number(target)), x.view(target))
    with pytest.raises(ingot.UserError, match="i4 and i8 differ in size"):
        apply("BitCast", every_value("int4"), to=number("int8"))


@pytest.mark.parametrize("name", FLOATS + INTEGERS)
def test_tensors_in_int32_data_and_with_a_partial_last_byte(name):
    x = every_value(name)[1:]
    field = numpy_helper.from_array(x)
    field.int32_data.extend(field.raw_data)
    field.ClearField("raw_data")
    model = small_models.parse("g () => (float[n] y) { y = Constant() }")
    model.graph.output[0].ClearField("type")
    model.graph.node[0].attribute.append(helper.make_attribute("value", field))
    assert_same(ingot.compile(model).jit().run({})["y"], x)
    model.graph.node[0].attribute[0].t.int32_data.pop()
    with pytest.raises(ingot.UserError, match="needs"):
        ingot.compile(model)


def test_files_that_numpy_saved_take_their_types_from_the_model(ingot_cli, in_tmp_path):
    arrays = {name: every_value(name) for name in FLOATS + INTEGERS}
    onnx.save(small_models.identities(arrays), "model.onnx")
    np.savez("in.npz", **arrays)
    ingot_cli("run", "model.onnx", "--inputs", "in.npz", "--outputs", "out.npz")
    with np.load("out.npz") as outputs:
        for name, x in arrays.items():
            assert_same(outputs[f"{name}_out"], x)


def test_opaque_bytes_are_never_taken_for_numbers(ingot_cli, in_tmp_path):
    x = every_value("int2")
    np.save("x.npy", x)
    np.savez("x.npz", x=x)
    onnx.save(small_models.identities({"x": x}), "int2.onnx")
    onnx.save(small_models.identities({"x": x.view(np.uint8)}), "uint8.onnx")
    assert "4xi2=0 1 -2 -1" in ingot_cli("run", "int2.onnx", "--input", "4xi2=@x.npy").stdout
    assert "name the type" in ingot_cli("run", "int2.onnx", "--input", "@x.npy", status=2).stderr
    assert "opaque bytes" in ingot_cli("run", "uint8.onnx", "--inputs", "x.npz", status=2).stderr
    wrong = ingot_cli("run", "int2.onnx", "--input", "4xf8E5M2FNUZ=1", status=2)
    assert "must be i2[4], but is f8E5M2FNUZ[4]" in wrong.stderr


@pytest.mark.parametrize(
    "use",
    [
        "nn.Platform().compile(lambda x: x.astype('bfloat16'), x).bind()(x)",
        "nn.Platform().compile(lambda x: x, nn.Shape('bfloat16', 1)).bind()(x.astype('bfloat16'))",
        "ingot.compile(CAST)['main'](x)",
    ],
)
def test_ml_dtypes_is_imported_only_when_it_is_needed(use):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (float[1] x) => (bfloat16[1] y) { y = Cast<to=16>(x) }""")
    script = f"""if True:
        import sys, numpy as np, ingot
        from ingot import nn
        x, CAST = np.ones(1, "f"), {model.SerializeToString()!r}
        nn.Platform().compile(lambda x: x.astype("int64"), x).bind()(x)
        assert "ml_dtypes" not in sys.modules
        assert ({use}).dtype.name == "bfloat16"
    """
    subprocess.run([sys.executable, "-c", script], check=True)
