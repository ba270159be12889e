"""Models for the tests of the command line and the Python package."""

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4) - 5


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {graph}')


def dense():
    """y = relu(x @ WEIGHTS), for any batch."""
    model = parse("""dense (float[batch,3] x) => (float[batch,4] y) {
        [project] p = MatMul(x, w)
        [activate] y = Relu(p)
    }""")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    return model


def pair():
    """Two inputs and two outputs, neither in the order of the alphabet."""
    return parse("""pair (float[n] b, float[n] a) => (float[n] total, float[n] difference) {
        total = Add(b, a)
        difference = Sub(b, a)
    }""")


def identities(arrays):
    """Takes arrays like these by their names, and gives each back as `<name>_out`."""

    def declare(name, array):
        element = helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
        return helper.make_tensor_value_info(name, element, array.shape)

    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"{name}_out"]) for name in arrays],
        "identities",
        [declare(name, array) for name, array in arrays.items()],
        [declare(f"{name}_out", array) for name, array in arrays.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def renamed(names):
    """The bytes of y = relu(x), with these three names for x, y and the node. Any bytes will do."""
    placeholders = [letter * len(name) for letter, name in zip("XYN", names, strict=True)]
    x, y, node = placeholders
    content = parse(f"g (float[2] {x}) => (float[2] {y}) {{ [{node}] {y} = Relu({x}) }}")
    content = content.SerializeToString()
    for placeholder, name in zip(placeholders, names, strict=True):
        content = content.replace(placeholder.encode(), name)
    return content


def chain(length):
    """Products of different sizes, which share no kernel, so a long chain is slow to compile."""
    nodes = "\n".join(f"t{i + 1} = MatMul(t{i}, w{i})" for i in range(length))
    model = parse(f"chain (float[7,1] t0) => (float[7,{length + 1}] t{length}) {{ {nodes} }}")
    for i in range(length):
        weights = np.full((i + 1, i + 2), 1 / (i + 1), np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, f"w{i}"))
    return model


def of_each_type(shape):
    """An array for each element type that Ingot has, by the type's name."""
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    types = ["bool", *integers, "float16", ml_dtypes.bfloat16, "float32", "float64"]
    values = np.arange(np.prod(shape)).reshape(shape) % 5
    return {np.dtype(type_).name: values.astype(type_) for type_ in types}
