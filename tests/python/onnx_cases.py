"""Runs an ONNX model against expected results, and knows which models must be refused."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
import pytest

import ingot

OPERATORS = ingot._core.onnx_operators()
UNSUPPORTED_TYPES = {"STRING", "COMPLEX64", "COMPLEX128"}


def unsupported_operators(graph):
    for node in graph.node:
        name = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        if name not in OPERATORS:
            yield name
        for attribute in node.attribute:
            yield from unsupported_operators(attribute.g)


def types_of(arrays):
    return {name: (x.dtype, x.shape) for name, x in arrays.items()}


def assert_outputs(actual, expected, *, rtol, atol):
    assert actual.keys() == expected.keys()
    for name, want in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        if want.dtype.kind in "biu" or want.dtype.itemsize == 1:
            exact = (x.astype(np.float32) if x.itemsize == 1 else x for x in (got, want))
            np.testing.assert_array_equal(*exact, err_msg=name)
        else:
            wide = got.astype(np.float64), want.astype(np.float64)
            np.testing.assert_allclose(*wide, rtol=rtol, atol=atol, err_msg=name)


@dataclass
class Case:
    """The data is read only when needed, as an unsupported model's may not fit in an array."""

    model: onnx.ModelProto
    read_inputs: Callable[[], dict]
    read_expected: Callable[[], dict]

    def refusal_reasons(self):
        """Patterns that the error must match; none if the case must pass."""
        graph = self.model.graph
        if operators := set(unsupported_operators(graph)):
            return [rf"not supported(?s:.*)\n  {re.escape(name)}: \d+ node" for name in operators]
        if any(not x.type.HasField("tensor_type") for x in graph.input):
            return ["an input that is not a tensor is not supported"]
        numbers = {x.type.tensor_type.elem_type for x in (*graph.input, *graph.output)} - {0}
        if types := set(map(onnx.TensorProto.DataType.Name, numbers)) & UNSUPPORTED_TYPES:
            return [f"the element type ({'|'.join(types)}) is not supported"]
        return []

    def is_random(self):
        """Whether the expected values are the draws of another generator."""
        nodes = self.model.graph.node
        dropouts = [x.input[1:] for x in nodes if x.op_type == "Dropout" and len(x.input) == 3]
        return any(
            x.op_type.startswith(("Random", "Bernoulli", "Multinomial")) for x in nodes
        ) or any(all(map(self.read_inputs().get, ratio_and_mode)) for ratio_and_mode in dropouts)

    def run(self, **options):
        """Only the inputs that an error asks for become constants."""
        constants = {}
        while True:
            try:
                module = ingot.compile(self.model, constants=constants, **options).jit()
            except ingot.UserError as error:
                wanted = set(re.findall(r"--constant (\S+)=VALUE", str(error))) - constants.keys()
                if not wanted:
                    raise
                constants |= {name: self.read_inputs()[name] for name in wanted}
            else:
                inputs = self.read_inputs()
                return module.run({name: inputs[name] for name in inputs.keys() - constants.keys()})

    def check(self, *, atol, **options):
        """Returns True if the case passes, and False if it is rightly refused or random."""
        reasons = self.refusal_reasons()
        if not reasons and self.is_random():
            assert types_of(self.run(**options)) == types_of(self.read_expected())
            return False
        if not reasons:
            assert_outputs(self.run(**options), self.read_expected(), rtol=1e-3, atol=atol)
            return True
        with pytest.raises(ingot.UserError) as refusal:
            self.run(**options)
        for reason in reasons:
            refusal.match(reason)
        return False
