"""Operations that JAX doesn't write, against JAX or NumPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ingot

draw = np.random.default_rng(0).standard_normal


def type_of(x):
    element = {"f": "f", "i": "i", "u": "ui"}[x.dtype.kind] + str(8 * x.dtype.itemsize)
    return f"tensor<{''.join(f'{size}x' for size in x.shape)}{element}>"


def run(operation, attributes, inputs, like):
    names, results = ([f"%{c}{i}" for i in range(len(x))] for c, x in [("x", inputs), ("y", like)])
    taken, given = (", ".join(map(type_of, x)) for x in (inputs, like))
    arguments = ", ".join(f"{name}: {type_of(x)}" for name, x in zip(names, inputs, strict=True))
    outputs = ingot.compile(f"""func.func @main({arguments}) -> ({given}) {{
        {", ".join(results)} = "{operation}"({", ".join(names)}) {{{attributes}}}
            : ({taken}) -> ({given})
        return {", ".join(results)} : {given} }}""")["main"](*inputs)
    return outputs if len(like) > 1 else [outputs]


def check(operation, attributes, inputs, expected):
    for ours, theirs in zip(run(operation, attributes, inputs, expected), expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


def test_batch_norm():
    def normalize(x, scale, offset):
        centered = x - x.mean((0, 2), keepdims=True)
        return (
            centered / (x.var((0, 2), keepdims=True) + 0.25) ** 0.5 * scale[:, None]
            + offset[:, None]
        )

    (x, given), (scale, offset) = draw((2, 4, 3, 5), "f"), draw((2, 3), "f")
    y, pull_back = jax.vjp(normalize, x, scale, offset)
    moments = [x.mean((0, 2)), x.var((0, 2))]
    attributes = "epsilon = 2.5e-01 : f32, feature_index = 1 : i64"
    check("stablehlo.batch_norm_training", attributes, [x, scale, offset], [y, *moments])
    check("stablehlo.batch_norm_inference", attributes, [x, scale, offset, *moments], [y])
    check("stablehlo.batch_norm_grad", attributes, [x, scale, *moments, given], pull_back(given))
    with pytest.raises(ingot.UserError, match="must be the same"):
        run("stablehlo.batch_norm_inference", attributes, [x, scale[:1], offset, *moments], [y])


def test_operations_that_broadcast():
    a, b = draw(3, "f"), draw((3, 3), "f")
    check("chlo.broadcast_subtract", "", [a, b], [a - b])
    axes = "broadcast_dimensions = array<i64: 0>"
    check("chlo.broadcast_maximum", axes, [b, a], [np.maximum(b, a[:, None])])


def test_index_select():
    x, indices = draw((2, 3, 4, 2), "f"), np.int32([[3, 0, 1], [2, 2, 0]])
    expected = np.stack([x[i][:, indices[i]] for i in range(2)])
    check("stablehlo.torch_index_select", "dim = 2, batch_dims = 1", [x, indices], [expected])


def test_a_convolutions_raw_dimension_numbers():
    x, w = draw((5, 2, 3), "f"), draw((3, 4, 2), "f")
    attributes = """batch_group_count = 1, feature_group_count = 1, dimension_numbers =
        #stablehlo.conv<raw input_batch_dimension = 1, input_feature_dimension = 2,
        input_spatial_dimensions = [0], kernel_input_feature_dimension = 0,
        kernel_output_feature_dimension = 1, kernel_spatial_dimensions = [2],
        output_batch_dimension = 2, output_feature_dimension = 0,
        output_spatial_dimensions = [1]>"""
    y = jax.lax.conv_general_dilated(x, w, [1], "VALID", dimension_numbers=("WNC", "IOW", "CWN"))
    check("stablehlo.convolution", attributes, [x, w], [y])


def test_a_generators_state_in_words_of_32_bits():
    state, bits = np.uint64([2**40 + 1, 2**33 - 1]), np.zeros(8, "uint32")
    algorithm = "rng_algorithm = #stablehlo<rng_algorithm PHILOX>"
    long, short = (
        run("stablehlo.rng_bit_generator", algorithm, [x], [x, bits])
        for x in (state, state.view("int32")[[0, 1, 3, 2]])
    )
    assert_array_equal(short[0].view("uint64"), long[0])
    assert_array_equal(short[1], long[1])
