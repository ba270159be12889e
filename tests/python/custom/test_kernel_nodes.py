"""Kernels as nodes: the sizes of their outputs, and what `verify` makes of them."""

import inspect
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import test_kernel_language
import test_kernels

import ingot
from ingot import Buffer
from small_kernels import Curve, Vector, softmax

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "my": 1]> {graph}')


@ingot.kernel
def Pairs(x: Buffer["2 * n", "float32"], y: Vector):
    for i in range(len(y)):
        y[i] = x[2 * i] - x[2 * i + 1]


def test_a_model_computes_sizes():
    model = parse("g (float[n] x) => (float[m] y) { t = my.Curve(x)\n y = my.Pairs(t) }")
    main = ingot.compile(model, ops=[Curve, Pairs])["main"]
    assert main(np.float32([1, 2, 3, 4, 5])).tolist() == [-7.5, -27.5]
    with pytest.raises(ingot.UserError, match=r"'x' must have the shape \[2\*n\]"):
        main(np.zeros(4, np.float32))
    with pytest.raises(ingot.UserError, match="negative size"):
        main(np.zeros(0, np.float32))


def test_pytorch_computes_sizes():
    torch = pytest.importorskip("torch")

    def function(x):
        return Pairs.operator(Curve.operator(x))

    x = torch.arange(1.0, 6.0)
    compiled = torch.compile(function, backend="ingot", dynamic=True, fullgraph=True)
    assert function(x).tolist() == compiled(x).tolist() == [-7.5, -27.5]
    assert compiled(x[:3]).tolist() == [-7.5]


@ingot.kernel
def Sums(x: Buffer[("n", "m"), "float32"], y: Buffer[("n", 2), "float32"]):
    for i, j in ingot.grid(*x.shape):
        y[i, 0] += 0.1 * abs(np.sign(x[i, j]))
        y[i, 1] += x[i, j]


@ingot.kernel
def ExactTenths(x: Vector, y: Vector):
    for i in range(len(x)):
        total = np.float32(0)
        while total != np.float32(0.3):
            total += 0.1
        y[i] = total * x[i]


@ingot.kernel
def Lookup(k: Buffer["n", "int32"], y: Vector):
    for i in range(len(k)):
        y[i] = (1, 2)[k[i]]


def verify(ingot_cli, kernels, sizes, status=0):
    """The kernels are the nodes of one model, and each has inputs of its own."""
    nodes, inputs, outputs = [], {}, []
    for kernel in kernels:
        buffers = json.loads(kernel.definition)["buffers"]
        ports = [], []
        for buffer, given in zip(buffers, test_kernel_language.arguments_for(kernel, **sizes)):  # noqa: B905
            ports[buffer["is_written"]].append(name := f"{kernel.name}_{buffer['name']}")
            if buffer["is_written"]:
                outputs.append(onnx.ValueInfoProto(name=name))
            else:
                inputs[name] = given
        nodes.append(onnx.helper.make_node(kernel.name, *ports, domain="my"))
    model = parse("g () => () {}")
    model.graph.node.extend(nodes)
    model.graph.output.extend(outputs)
    for name, x in inputs.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, x.shape))
    onnx.save(model, "m.onnx")
    np.savez("x.npz", **inputs)
    modules = {x.name: inspect.getmodule(x.__wrapped__) for x in kernels}
    folders = [str(Path(x.__file__).parent) for x in (test_kernels, inspect.getmodule(Curve))]
    imports = "".join(f"from {module.__name__} import {name}\n" for name, module in modules.items())
    Path("k.py").write_text(f"import sys\nsys.path += {folders!r}\n{imports}")
    return ingot_cli("verify", "m.onnx", "--ops=k.py", "--inputs=x.npz", "--json", status=status)


def test_the_interpreter_gives_what_compiled_kernels_give(ingot_cli):
    names = "scalar_helpers helpers_with_loops order_of_effects calls_kernels tables calls_sizes"
    kernels = [getattr(test_kernel_language, name) for name in names.split()]
    names = "stencil reductions integer_rules float_division jumps"
    kernels += [getattr(test_kernels, name) for name in names.split()]
    verify(ingot_cli, [*kernels, softmax, Pairs, ExactTenths], {"n": 21, "m": 5})


def test_a_reordered_sum_is_no_fault(ingot_cli):
    [output] = json.loads(verify(ingot_cli, [Sums], {"n": 2, "m": 50_000}).stdout)["outputs"]
    assert output["compiled_error"] < output["interpreter_error"] / 10


def test_the_interpreter_names_a_failed_check(ingot_cli):
    assert "`(1, 2)[k[i]]` is out of range" in verify(ingot_cli, [Lookup], {"n": 9}, 2).stderr
