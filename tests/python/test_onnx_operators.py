"""ONNX's own tests of its operators. A case passes, or is refused for a reason found here."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import ingot
from onnx_cases import assert_outputs

OPERATORS = ingot._core.onnx_operators()
PASSING = {"node": 1671, "pytorch-converted": 82, "pytorch-operator": 35}
SUITES = {suite: sorted(load_model_tests(kind=suite), key=lambda x: x.name) for suite in PASSING}
# Their published results have rounding errors of 1.9e-7 in place of zeros, past their tolerance.
MISS_BY_ROUNDING = {"test_dft_inverse", "test_dft_inverse_opset19"}


def unsupported_operators(graph):
    for node in graph.node:
        name = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        if name not in OPERATORS:
            yield name
        for attribute in node.attribute:
            yield from unsupported_operators(attribute.g)


class Case:
    """The data is read only when needed, as an unsupported model's may not fit in an array."""

    def __init__(self, published):
        self.folder = Path(published.model_dir)
        self.model = onnx.load(self.folder / "model.onnx")
        self.graph = self.model.graph

    def read(self, kind, values):
        paths = (self.folder / f"test_data_set_0/{kind}_{i}.pb" for i in range(len(values)))
        arrays = (numpy_helper.to_array(onnx.load_tensor(path)) for path in paths)
        return dict(zip((value.name for value in values), arrays, strict=True))

    def inputs(self):
        initialized = {tensor.name for tensor in self.graph.initializer}
        return self.read("input", [x for x in self.graph.input if x.name not in initialized])

    def expected(self):
        return self.read("output", self.graph.output)

    def run(self):
        outputs = ingot.onnx_backend.prepare(self.model).run(list(self.inputs().values()))
        return dict(zip((x.name for x in self.graph.output), outputs, strict=True))

    def refusal_reasons(self):
        """Patterns that the error must match; none if the case must run."""
        if operators := set(unsupported_operators(self.graph)):
            return [rf"not supported(?s:.*)\n  {re.escape(name)}: \d+ node" for name in operators]
        if any(not x.type.HasField("tensor_type") for x in self.graph.input):
            return ["an input that is not a tensor is not supported"]
        if any(x.type.HasField("sequence_type") for x in self.graph.output):
            return ["output that is not a tensor is not supported"]
        if any(x.type.tensor_type.elem_type == onnx.TensorProto.STRING for x in self.graph.input):
            return ["the element type STRING is not supported"]
        return []

    def is_random(self):
        """Whether the expected values are the draws of another generator."""
        nodes = self.graph.node
        dropouts = [x.input[1:] for x in nodes if x.op_type == "Dropout" and len(x.input) == 3]
        return any(
            x.op_type.startswith(("Random", "Bernoulli", "Multinomial")) for x in nodes
        ) or any(all(map(self.inputs().get, ratio_and_mode)) for ratio_and_mode in dropouts)


def types_of(arrays):
    return {name: (x.dtype, x.shape) for name, x in arrays.items()}


def exact_inverse_dft(x):
    y = np.fft.ifft(x.astype(np.float64) @ [1, 1j], axis=1)
    return {"y": np.stack([y.real, y.imag], -1).astype(np.float32)}


@pytest.mark.parametrize(
    "published",
    [published for suite in SUITES.values() for published in suite],
    ids=lambda published: f"{published.kind}/{published.name}",
)
def test_published_case(published):
    case = Case(published)
    tolerances = {"rtol": published.rtol, "atol": published.atol}
    if reasons := case.refusal_reasons():
        with pytest.raises(ingot.UserError) as refusal:
            case.run()
        for reason in reasons:
            refusal.match(reason)
    elif case.is_random():
        assert types_of(case.run()) == types_of(case.expected())
    elif published.name in MISS_BY_ROUNDING:
        assert_outputs(case.run(), exact_inverse_dft(case.inputs()["x"]), **tolerances)
    else:
        actual, expected = case.run(), case.expected()
        # Ours holds integers to equality; ONNX's own is the published verdict.
        assert_outputs(actual, expected, **tolerances)
        Runner.assert_similar_outputs(list(expected.values()), list(actual.values()), **tolerances)


@pytest.mark.parametrize("suite", PASSING)
def test_number_of_cases_that_must_pass(suite):
    cases = (Case(x) for x in SUITES[suite] if x.name not in MISS_BY_ROUNDING)
    assert sum(not (x.refusal_reasons() or x.is_random()) for x in cases) == PASSING[suite]
