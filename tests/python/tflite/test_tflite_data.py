"""TFLite models and expected results that other projects published."""

import numpy as np
import pytest

import ingot
from tflite_models import LiteRT, Micro, assert_same, compare, pack, schema
from tflite_samples import MICRO_MODELS


def with_float_weights(data):
    """TFLite Micro refuses float layers whose weights are quantised."""
    model = schema.ModelT.InitFromPackedBuf(data)
    graph = model.subgraphs[0]
    for op in graph.operators:
        if len(op.inputs) < 2 or graph.tensors[op.inputs[0]].type != schema.TensorType.FLOAT32:
            continue
        weights = graph.tensors[op.inputs[1]]
        if weights.type == schema.TensorType.INT8:
            (scale,) = weights.quantization.scale
            buffer = model.buffers[weights.buffer]
            buffer.data = (buffer.data.view(np.int8) * np.float32(scale)).view(np.uint8)
            weights.type, weights.quantization = schema.TensorType.FLOAT32, None
    return pack(model)


@pytest.mark.parametrize("name", MICRO_MODELS)
def test_model_matches_tflite_micro(test_data, name):
    path = test_data / "micro/models" / f"{name}.tflite"
    compare(ingot.compile(path).jit(), Micro(with_float_weights(path.read_bytes())), rounds=100)


@pytest.mark.parametrize(
    ("model", "sample", "expected"),
    [
        ("micro_speech", "yes", [-128, -128, 127, -128]),
        ("micro_speech", "no", [-128, -114, -128, 114]),
        ("person_detect", "person", [-113, 113]),
        ("person_detect", "no_person", [57, -57]),
    ],
)
def test_published_output(test_data, model, sample, expected):
    module = ingot.compile(test_data / f"micro/models/{model}.tflite").jit()
    x = np.load(test_data / f"micro/inputs/{model}_{sample}.npy")
    assert module["main"](x.reshape(module.inputs[0].shape)).ravel().tolist() == expected


def corrected(path, inputs, published):
    """Published integers yield where both of TFLite's interpreters agree on others."""
    if published[0].dtype != np.int16:
        return published
    theirs, micro = (x(path.read_bytes())(inputs.values()) for x in (LiteRT, Micro))
    return theirs if np.array_equal(theirs, micro) else published


@pytest.mark.parametrize("part", range(2))
def test_small_graphs(test_data, part):
    failures = []
    for path in sorted(test_data.glob("tflite-cases/*/model.tflite"))[part::2]:
        inputs, expected = (
            dict(np.load(path.with_name(x))) for x in ("inputs.npz", "expected.npz")
        )
        try:
            outputs = ingot.compile(path).jit().run(inputs)
            assert list(outputs) == list(expected)
            assert_same(outputs.values(), corrected(path, inputs, list(expected.values())))
        except (AssertionError, ingot.Error) as error:
            failures.append(f"{path.parent.name}: {error}")
    assert not failures, "\n".join(failures)


def test_blazeface_matches_litert(test_data):
    folder = test_data / "real/blazeface"
    inputs = dict(np.load(folder / "inputs.npz"))
    outputs = ingot.compile(folder / "model.tflite").jit().run(inputs)
    expected = LiteRT((folder / "model.tflite").read_bytes())(inputs.values())
    assert_same(outputs.values(), expected, atol=1e-4)
