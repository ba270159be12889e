"""The benchmark models, as their exporters wrote them, against ONNX Runtime."""

import onnxruntime
import pytest

import ingot
from bench import models
from bench.measure import relative_error

pytestmark = pytest.mark.full

TOLERANCE = 1e-4


class Comparison:
    """One exported artifact of a model, beside ONNX Runtime's session for it."""

    def __init__(self, name, folder):
        model, artifact = models.fetch(name), folder / f"{name}.so"
        ingot.compile(model).export_library(artifact)
        self.module = ingot.load_module(artifact)
        self.session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])

    def error(self, inputs):
        outputs = self.module.run(inputs)
        assert list(outputs) == [output.name for output in self.session.get_outputs()]
        return relative_error(list(outputs.values()), self.session.run(None, inputs))


@pytest.fixture(scope="module")
def minilm(tmp_path_factory):
    return Comparison("minilm", tmp_path_factory.mktemp("minilm"))


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "mobilenetv2"])
def test_image_model_agrees(name, tmp_path):
    assert Comparison(name, tmp_path).error(models.image_inputs()) <= TOLERANCE


def test_minilm_serves_every_length(minilm):
    for length in range(1, 513):
        assert minilm.error(models.token_inputs(1, length)) <= TOLERANCE, f"{length} tokens"


@pytest.mark.parametrize(("batch", "length"), [(2, 512), (3, 37), (5, 1), (8, 128), (33, 7)])
def test_minilm_serves_padded_batches(minilm, batch, length):
    assert minilm.error(models.token_inputs(batch, length)) <= TOLERANCE


def test_minilm_refuses_more_tokens_than_it_has_positions(minilm):
    with pytest.raises(ingot.Error):
        minilm.module.run(models.token_inputs(1, 513))
    assert minilm.error(models.token_inputs(1, 9)) <= TOLERANCE
