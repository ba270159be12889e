"""Large models, as their exporters wrote them, against ONNX Runtime.

Each is compiled once, and that one artifact serves all of a test's sizes.
"""

import functools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import ingot
from bench import models
from bench.measure import relative_error
from ingot.testing import artifacts

pytestmark = pytest.mark.full
each_exporter = pytest.mark.parametrize("exporter", models.EXPORTERS)

TOLERANCE = 1e-4

kokoro_file = artifacts.fetch_source_fixture(
    "hf://onnx-community/Kokoro-82M-v1.0-ONNX/onnx/model.onnx", group="kokoro"
)
piper_file = artifacts.fetch_source_fixture(
    "hf://rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", group="piper"
)


class Comparison:
    """One exported artifact of a model, beside ONNX Runtime's session for it."""

    def __init__(self, model):
        """A model is compiled again only when it or Ingot has changed."""
        compiled = artifacts.compile(model, "host", group="large-models")
        self.session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        self.module = ingot.load_module(compiled)

    def run(self, inputs):
        """Ingot's outputs and ONNX Runtime's, by name."""
        names = [output.name for output in self.session.get_outputs()]
        ours = self.module.run(inputs)
        assert list(ours) == names
        return ours, dict(zip(names, self.session.run(None, inputs), strict=True))

    def error(self, inputs):
        return error(*self.run(inputs))

    def decoding_error(self, steps):
        """Each side starts with an empty cache, and feeds its own back at each step's inputs."""
        batch = len(steps[0]["input_ids"])
        ours = theirs = {
            past.name: np.zeros((batch, past.shape[1], 0, past.shape[3]), np.float32)
            for past in self.session.get_inputs()
            if past.name.startswith("past.")
        }
        names = [output.name for output in self.session.get_outputs()]
        errors = []
        for inputs in steps:
            ours = self.module.run(inputs | as_past(ours))
            theirs = dict(zip(names, self.session.run(None, inputs | as_past(theirs)), strict=True))
            errors.append(error(ours, theirs))
        return np.max(errors)


def error(ours, theirs):
    return relative_error(list(ours.values()), list(theirs.values()))


def as_past(outputs):
    return {name.replace("present", "past"): x for name, x in outputs.items() if name != "logits"}


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def tokens(vocabulary, *shape):
    return np.random.default_rng(shape).integers(1, vocabulary, shape)


@pytest.fixture(scope="module")
def minilm():
    return Comparison(models.fetch("minilm"))


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "mobilenetv2"])
def test_image_model_agrees(name):
    assert Comparison(models.fetch(name)).error(models.image_inputs()) <= TOLERANCE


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


@each_exporter
def test_bert(exporter):
    bert = Comparison(models.fetch(f"bert-{exporter}"))
    for batch, length in [(1, 128), (3, 37), (1, 1), (2, 1), (1, 512)]:
        assert bert.error(models.token_inputs(batch, length)) <= TOLERANCE, (batch, length)


@each_exporter
def test_vit(exporter):
    vit = Comparison(models.fetch(f"vit-{exporter}"))
    for batch in [1, 3]:
        assert vit.error({"image": noise(batch, 3, 224, 224)}) <= TOLERANCE, batch


@each_exporter
def test_detr(exporter):
    detr = Comparison(models.fetch(f"detr-{exporter}"))
    for batch, height, width in [(1, 480, 640), (3, 161, 99), (1, 30, 250)]:
        mask = np.ones((batch, height, width), np.int64)
        mask[1:, height // 2 :] = mask[2:, :, width // 2 :] = 0
        inputs = {"image": noise(batch, 3, height, width), "pixel_mask": mask}
        assert detr.error(inputs) <= TOLERANCE, (batch, height, width)


@each_exporter
def test_gpt2_decodes_with_its_cache(exporter):
    gpt2 = Comparison(models.fetch(f"gpt2-{exporter}"))
    for batch, lengths in [(1, [1, 1, 1]), (1, [70, 1, 1]), (3, [11, 1, 6, 1])]:
        ends = np.cumsum(lengths)
        text = np.split(tokens(50257, batch, ends[-1]), ends[:-1], axis=1)
        mask = np.ones((batch, ends[-1]), np.int64)
        mask[1:, 2:5] = 0
        steps = [
            {"input_ids": ids, "attention_mask": mask[:, :end]}
            for ids, end in zip(text, ends, strict=True)
        ]
        assert gpt2.decoding_error(steps) <= TOLERANCE, (batch, lengths)


@each_exporter
def test_whisper_encodes_and_decodes_with_its_cache(exporter):
    encoder = Comparison(models.fetch(f"whisper_encoder-{exporter}"))
    decoder = Comparison(models.fetch(f"whisper_decoder-{exporter}"))
    for batch, lengths in [(1, [1, 1, 1]), (2, [4, 1, 19, 1])]:
        encoded, expected = encoder.run({"features": noise(batch, 80, 3000)})
        assert error(encoded, expected) <= TOLERANCE, batch
        del encoded["last_hidden_state"]
        text = np.split(tokens(50257, batch, sum(lengths)), np.cumsum(lengths[:-1]), axis=1)
        steps = [{"input_ids": ids} | encoded for ids in text]
        assert decoder.decoding_error(steps) <= TOLERANCE, (batch, lengths)


def test_piper(piper_file):
    piper = Comparison(piper_file.path)
    for lengths, slowness in [([40], 1), ([9, 23], 1.3), ([1], 1)]:
        inputs = {
            "input": tokens(130, len(lengths), max(lengths)),
            "input_lengths": np.array(lengths),
            "scales": np.float32([0, slowness, 0]),  # The others scale random numbers.
        }
        assert piper.error(inputs) <= TOLERANCE, lengths


# Kokoro magnifies rounding at two places in its vocoder. It takes the sines of phases that reach
# thousands of radians, and then the angles of nearly silent bins of their spectrum. ONNX Runtime
# differs from itself by 1e-3 after the first when its optimiser is switched off. So the whole model
# is compared up to there, and each stretch after one starts again from ONNX Runtime's values.
VOCODER = "/decoder/decoder/generator/"
PITCH = VOCODER + "Transpose_output_0"
PHASE = VOCODER + "m_source/l_sin_gen/Transpose_3_output_0"
STFT_INPUT = VOCODER + "Reshape_3_output_0"
SPECTRUM = VOCODER + "STFT_output_0"
POLAR_SPECTRUM = VOCODER + "Concat_3_output_0"
FEATURES = VOCODER + "LeakyRelu_output_0"


def excerpt(model, inputs, outputs, path):
    """Saves the part of a model that computes `outputs` from these declared inputs."""
    given = {declaration.name for declaration in inputs}
    needed, nodes = set(outputs), []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output) - given:
            nodes.append(node)
            needed.update(filter(None, node.input))
    graph = helper.make_graph(
        nodes[::-1],
        "excerpt",
        inputs,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [tensor for tensor in model.graph.initializer if tensor.name in needed],
    )
    versions = {"opset_imports": model.opset_import, "ir_version": model.ir_version}
    onnx.save(helper.make_model(graph, **versions), path)
    return path


def test_kokoro(kokoro_file, tmp_path):
    model = onnx.load(kokoro_file.path)

    def compare(inputs, outputs):
        return Comparison(excerpt(model, inputs, outputs, tmp_path / f"kokoro{len(outputs)}.onnx"))

    def stretch(shapes, outputs):
        declare = functools.partial(helper.make_tensor_value_info, elem_type=onnx.TensorProto.FLOAT)
        return compare([declare(name, shape=shape) for name, shape in shapes.items()], outputs)

    before_sines = [PITCH, PHASE, FEATURES]
    whole = compare(model.graph.input, [*before_sines, POLAR_SPECTRUM, "waveform"])
    stretches = [
        stretch({PITCH: [1, "samples", 1], PHASE: [1, "samples", 9]}, [STFT_INPUT, SPECTRUM]),
        stretch(
            {POLAR_SPECTRUM: [1, 22, "hops"], FEATURES: [1, 512, "frames"], "style": [1, 256]},
            ["waveform"],
        ),
    ]
    for length, speed in [(12, 1), (3, 0.8)]:
        inputs = {
            "input_ids": np.pad(tokens(178, 1, length), [(0, 0), (1, 1)]),
            "style": 0.1 * noise(1, 256),
            "speed": np.float32([speed]),
        }
        ours, theirs = whole.run(inputs)
        for name in before_sines:
            assert relative_error([ours[name]], [theirs[name]]) <= TOLERANCE, (length, name)
        assert ours["waveform"].shape == theirs["waveform"].shape
        assert np.isfinite(ours["waveform"]).all()

        known = inputs | theirs
        for part in stretches:
            start = {tensor.name: known[tensor.name] for tensor in part.session.get_inputs()}
            assert part.error(start) <= TOLERANCE, (length, list(start))
