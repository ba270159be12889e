"""StableHLO's quantised types, against the formulas of its specification."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ingot

X = np.random.default_rng(0).integers(-128, 128, (4, 32)).astype("int8")


def q(shape, parameters, storage="i8", axis=""):
    return f"tensor<{shape}!quant.uniform<{storage}:f32{axis}, {parameters}>>"


def compiled(inputs, body, result, before="", **options):
    arguments = ", ".join(f"%{name}: {x}" for name, x in zip("abc", inputs, strict=False))
    text = (
        f"{before}\nfunc.func @main({arguments}) -> {result} {{\n{body}\nreturn %y : {result}\n}}"
    )
    return ingot.compile(text, **options)["main"]


def applied(operation, inputs, result, attributes="", **options):
    names = ", ".join(f"%{x}" for x in "abc"[: len(inputs)])
    body = f'%y = "stablehlo.{operation}"({names}) {attributes} : ({", ".join(inputs)}) -> {result}'
    return compiled(inputs, body, result, **options)


def stored(x, scale, zero_point, lowest=-128, highest=127):
    return np.round(np.clip(x / scale + zero_point, lowest, highest))


@pytest.mark.parametrize(
    ("storage", "zero_point", "lowest", "highest"),
    [("i8", 2, -128, 127), ("i8<-127:100>", -3, -127, 100), ("u8", 7, 0, 255), ("i4", 0, -8, 7)],
)
def test_ties_and_ranges(storage, zero_point, lowest, highest):
    x = np.arange(-600, 600, dtype="float32") / 4
    result = q("1200x", f"0.5:{zero_point}", storage)
    y = applied("uniform_quantize", ["tensor<1200xf32>"], result)(x)
    assert_array_equal(y.astype(int), stored(x, 0.5, zero_point, lowest, highest))


def test_scales_along_an_axis_and_an_alias():
    body = "%y = stablehlo.uniform_dequantize %a : (tensor<2x?x!q>) -> tensor<2x?xf32>"
    alias = "!q = !quant.uniform<i8:f32:0, {5.0e-01:-3, 2.0}>"
    y = compiled(["tensor<2x?x!q>"], body, "tensor<2x?xf32>", alias)(X[:2])
    assert_array_equal(y, (X[:2] - np.float32([[-3], [0]])) * [[0.5], [2]])


def test_arithmetic_and_comparisons_are_of_the_real_values():
    types = [q("4x32x", "0.5:3"), q("4x32x", "0.25:-2")]
    a, b = (X - 3.0) / 2, (X[::-1] + 2.0) / 4
    total = applied("add", types, q("4x32x", "1.0:5"))
    assert_array_equal(total(X, X[::-1]), stored(a + b, 1, 5))
    direction = "{comparison_direction = #stablehlo<comparison_direction LT>}"
    assert_array_equal(applied("compare", types, "tensor<4x32xi1>", direction)(X, X[::-1]), a < b)


def test_a_reduction_widens_its_operands():
    wide = q("", "0.25:1", "i32")
    region = f"""({{ ^bb0(%p: {wide}, %q: {wide}):
        %r = stablehlo.add %p, %q : {wide}
        stablehlo.return %r : {wide} }}) {{dimensions = array<i64: 1>}}"""
    types = [q("4x32x", "0.5:3"), q("", "0.5:3")]
    total = applied("reduce", types, q("4x", "0.25:1", "i32"), region)
    assert_array_equal(total(X, np.int8(3)), 2 * (X - 3.0).sum(1) + 1)


@pytest.mark.parametrize("is_hybrid", [False, True])
def test_products(is_hybrid, tmp_path):
    scales = 2.0 ** -np.arange(4)
    weights = q("4x32x", "{" + ", ".join(map(str, scales)) + "}", axis=":0")
    left, result = q("4x32x", "0.5:3"), q("4x4x", "256.0:-1")
    if is_hybrid:
        left, result = "tensor<4x32xf32>", "tensor<4x4xf32>"
    body = f"""%w = stablehlo.constant() {{value = dense<{X.tolist()}> : tensor<4x32xi8>}}
            : () -> {weights}
        %y = stablehlo.dot_general %a, %w, contracting_dims = [1] x [1]
            : ({left}, {weights}) -> {result}"""
    product = compiled([left], body, result, dump_to=tmp_path)
    real = (X - np.float32(3)) / 2
    exact = real @ X.T * scales
    assert_array_equal(
        product(real if is_hybrid else X), exact if is_hybrid else stored(exact, 256, -1)
    )
    graph = next(tmp_path.glob("*-integer-products.txt"), None)
    assert is_hybrid or "i32[4,4] = contract" in graph.read_text()


@pytest.mark.parametrize(
    ("operand", "cause"),
    [
        (q("2x", "0.0"), "above 0"),
        (q("2x", "1.0:128"), "128 doesn't fit"),
        (q("2x", "1.0", "f16"), "must store integers"),
        (q("2x", "1.0", "i8<3:3>"), "must rise"),
        (q("2x", "{1.0, 2.0, 3.0}", axis=":0"), "3 scales for an axis of size 2"),
        (q("2x", "{1.0, 2.0}", axis=":1"), "axis 1"),
    ],
)
def test_bad_types(operand, cause):
    with pytest.raises(ingot.UserError, match=f"line .*{cause}"):
        applied("uniform_dequantize", [operand], "tensor<2xf32>")
