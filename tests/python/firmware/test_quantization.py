"""Models in int8, from Ingot's quantiser and from ONNX Runtime's, on the host and on boards."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

import ingot
from firmware import flashed_project, run_on_board, stages_with_floats

SAME = "pads = [1, 1, 1, 1]"
IMAGE = (1, 3, 12, 12)

# Each has its nodes, and the shapes of its weights. Variances and divisors start with "p".
NETWORKS = {
    "inverted residual": (
        f"""a = Conv<{SAME}>(x, w0, b0)
        b = Conv(a, w1)  c = BatchNormalization(b, g1, b1, m1, p1)  d = Clip(c, zero, six)
        e = Conv<group = 24, {SAME}>(d, w2, b2)  f = Relu(e)  g = Conv(f, w3)  h = Add(g, a)
        i = GlobalAveragePool(h)  j = Flatten(i)  y = Gemm<transB = 1>(j, w4, b4)""",
        {"w0": (8, 3, 3, 3), "b0": (8,), "w1": (24, 8, 1, 1), "w2": (24, 1, 3, 3), "b2": (24,)}
        | dict.fromkeys(["g1", "b1", "m1", "p1"], (24,))
        | {"w3": (8, 24, 1, 1), "w4": (5, 8), "b4": (5,)},
    ),
    "squeeze and excite": (
        """a = Conv<strides = [2, 2]>(x, w0)  b = HardSwish(a)  c = GlobalAveragePool(b)
        d = Conv(c, w1)  e = Sigmoid(d)  f = Mul(b, e)  g = Conv(f, w2)  y = Tanh(g)""",
        {"w0": (8, 3, 3, 3), "w1": (8, 8, 1, 1), "w2": (6, 8, 1, 1)},
    ),
    "branches and pools": (
        f"""a = Conv(x, w0, b0)  b = Relu(a)  c = MaxPool<kernel_shape = [3, 3], {SAME}>(b)
        d = Conv<{SAME}>(x, w1)  e = LeakyRelu(d)  f = Concat<axis = 1>(c, e)
        g = AveragePool<kernel_shape = [3, 3], strides = [2, 2], {SAME}>(f)  h = Flatten(g)
        i = MatMul(h, w2)  y = Softmax(i)""",
        {"w0": (5, 3, 1, 1), "b0": (5,), "w1": (4, 3, 3, 3), "w2": (324, 7)},
    ),
}


def save_network(name, path):
    nodes, weights = NETWORKS[name]
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g (float{list(IMAGE)} x) => (float[] y) <float zero = {{0}}, float six = {{6}}> {{
            {nodes} }}""")
    random = np.random.default_rng(0)
    for key, shape in weights.items():
        fan_in = shape[0] if len(shape) == 2 else np.prod(shape[1:])
        values = random.normal(0, fan_in**-0.5, shape)
        values = np.abs(values) + 0.5 if key.startswith("p") else values
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), key))
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def images(count, seed=1):
    return np.random.default_rng(seed).uniform(-1, 1, (count, *IMAGE)).astype(np.float32)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def quantized_by_onnx_runtime(source, path, form):
    class Reader(quantization.CalibrationDataReader):
        rest = iter([{"x": x} for x in images(16)])

        def get_next(self):
            return next(self.rest, None)

    kind = quantization.QuantType.QInt8 if form == "QDQ" else quantization.QuantType.QUInt8
    quantization.quantize_static(
        source,
        path,
        Reader(),
        quantization.QuantFormat[form],
        per_channel=True,
        activation_type=kind,
    )
    return path


@pytest.mark.parametrize("name", NETWORKS)
def test_the_report_tells_the_error_on_other_inputs(tmp_path, name):
    path = save_network(name, tmp_path / "float.onnx")
    reports = []
    small = ingot.compile(
        path, quantize="int8", calibrate={"x": images(48)}, on_calibrated=reports.append
    )
    (report,) = reports
    assert {kind for _, kind in report.layers} == {"i8"}
    assert report.held_back == 16
    assert "quantised the model" in str(report)
    exact = ingot.compile(path)["main"]
    errors = [relative_error(small["main"](x), exact(x)) for x in images(20, seed=2)]
    assert 0 < np.median(errors) < report.error < 0.06


@pytest.mark.parametrize(
    ("name", "target"), [*zip(NETWORKS, ["cortex-m4", "cortex-m55", "rv32"], strict=True)]
)
def test_a_board_gives_the_hosts_bits(ingot_cli, tmp_path, name, target):
    path = save_network(name, tmp_path / "float.onnx")
    np.savez(tmp_path / "samples.npz", x=images(12))
    flags = ["--quantize", "int8", "--calibrate", tmp_path / "samples.npz"]
    project = flashed_project(ingot_cli, tmp_path, path, target, flags=flags)
    on_host = ingot.compile(
        path, quantize="int8", calibrate=tmp_path / "samples.npz", dump_to=tmp_path / "dump"
    )
    for x in images(3, seed=3) * np.float32([1, 1, 50]).reshape(3, 1, 1, 1, 1):
        np.testing.assert_array_equal(
            run_on_board(ingot_cli, project, {"x": x}), [on_host["main"](x)]
        )
    assert len(stages_with_floats(tmp_path / "dump")) <= 2


@pytest.mark.parametrize(("form", "target"), [("QDQ", "cortex-m4"), ("QOperator", "cortex-m55")])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_model_from_onnx_runtimes_quantiser(ingot_cli, tmp_path, name, form, target):
    source = save_network(name, tmp_path / "float.onnx")
    path = quantized_by_onnx_runtime(source, tmp_path / "int8.onnx", form)
    project = flashed_project(ingot_cli, tmp_path, path, target)
    ingot.compile(path, target="micro", dump_to=tmp_path / "dump")
    # Only the input is quantised, and the output dequantised.
    assert len(stages_with_floats(tmp_path / "dump")) <= 2

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    peer = onnxruntime.InferenceSession(path, options)
    on_host = ingot.compile(path)["main"]
    graph = onnx.load(path).graph
    last = [x for x in graph.node if x.op_type == "DequantizeLinear"][-1]
    (step,) = (onnx.numpy_helper.to_array(x) for x in graph.initializer if x.name == last.input[1])
    for x in images(3, seed=3):
        np.testing.assert_array_equal(run_on_board(ingot_cli, project, {"x": x}), [on_host(x)])
        np.testing.assert_allclose(on_host(x), peer.run(None, {"x": x})[0], atol=1.001 * step)


def test_int8_takes_fewer_instructions_and_less_room_than_floats(ingot_cli, tmp_path):
    def measure(path):
        project = flashed_project(ingot_cli, tmp_path, path, "cortex-m4")
        return json.loads(ingot_cli("bench", "--device", "micro", project, "--json").stdout)

    source = save_network("inverted residual", tmp_path / "float.onnx")
    floats = measure(source)
    small = measure(quantized_by_onnx_runtime(source, tmp_path / "int8.onnx", "QDQ"))
    assert small["instructions"] < floats["instructions"]
    assert small["ram_bytes"] < floats["ram_bytes"] / 2


def test_what_has_no_integer_form_stays_in_floats():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[n, 16] x, float[n, 16] mask) => (float[n, 16] y) {
            a = MatMul(x, w)  b = Add(a, mask)  c = Softmax(b)  d = Add(a, hidden)  e = Softmax(d)
            f = Add(c, e)  g = LayerNormalization(f, gain)  y = MatMul(g, w) }""")
    random = np.random.default_rng(0)
    hidden = np.float32([0, -1e9] * 8)
    for key, values in {
        "w": random.normal(0, 0.2, (16, 16)),
        "hidden": hidden,
        "gain": [1] * 16,
    }.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), key))
    x = random.normal(size=(31, 9, 16)).astype(np.float32)
    mask = np.where(random.random(x.shape) < 0.3, -np.inf, 0).astype(np.float32)
    small = ingot.compile(model, quantize="int8", calibrate={"x": x[1:], "mask": mask[1:]})
    expected = ingot.compile(model)["main"](x[0, :4], mask[0, :4])
    assert relative_error(small["main"](x[0, :4], mask[0, :4]), expected) < 0.05


def quantized(graph, samples, **options):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    reports = []
    small = ingot.compile(
        model, quantize="int8", calibrate={"x": samples}, on_calibrated=reports.append, **options
    )
    return small, ingot.compile(model), reports[0]


FILTERS = "float[2, 3, 1, 1] w = {0.5, -0.3, 0.2, 0.1, 0.4, -0.6}"


@pytest.mark.parametrize("last", ["Identity", "Neg"])
def test_scores_keep_their_bits_beside_boxes(last):
    small, exact, _ = quantized(
        f"""g (float{list(IMAGE)} x) => (float[1, 4, 12, 12] y) <{FILTERS}, float side = {{320}}> {{
            a = Conv(x, w)  scores = Sigmoid(a)  boxes = Mul(scores, side)
            b = Concat<axis = 1>(boxes, scores)  y = {last}(b) }}""",
        images(12),
    )
    x = images(1)[0]
    np.testing.assert_allclose(small["main"](x)[:, 2:], exact["main"](x)[:, 2:], atol=0.01)


def test_coordinates_are_not_rounded_to_bytes():
    *_, report = quantized(
        f"""g (float{list(IMAGE)} x) => (float{list(IMAGE)} y) <{FILTERS}> {{
            a = Conv(x, w)  b = Tanh(a)  c = Transpose<perm = [0, 2, 3, 1]>(b)
            y = GridSample(x, c) }}""",
        images(12),
    )
    assert report.error < 0.06


def test_a_sample_that_is_held_back_does_not_saturate():
    samples = np.float64(images(12))
    samples[2] *= 8
    graph = f"g (float{list(IMAGE)} x) => (float[1, 2, 12, 12] y) <{FILTERS}> {{ y = Conv(x, w) }}"
    small, exact, report = quantized(graph, samples)
    x = np.float32(samples[2])
    assert relative_error(small["main"](x), exact["main"](x)) < 0.02
    assert "That error is large" in str(report)


def test_pixels_reach_the_first_layer_as_integers(tmp_path):
    *_, report = quantized(
        f"""g (uint8{list(IMAGE)} x) => (float[1, 2, 12, 12] y, int64[1, 1, 12, 12] labels)
        <{FILTERS}, float half = {{127.5}}> {{
            a = Cast<to = 1>(x)  b = Sub(a, half)  c = Div(b, half)  y = Conv(c, w)
            labels = ArgMax<axis = 1>(y) }}""",
        np.uint8(images(12) * 127 + 128),
        target="micro",
        dump_to=tmp_path,
    )
    assert report.error < 0.02
    assert "call quantize" not in next(tmp_path.glob("*-quantize.txt")).read_text()


def test_a_recurrent_layer_is_reported_as_left():
    *_, report = quantized(
        """g (float[9, 1, 1] x) => (float[9, 1, 1, 1] y)
        <float[1, 2] u = {1, 2}, float[1, 1, 2] w = {0.3, 0.1}, float[1, 1, 1] r = {0.5}> {
            a = MatMul(x, u)  y = RNN<hidden_size = 1>(a, w, r) }""",
        images(6)[:, 0, 0, :9, :1, None],
    )
    assert "left 1 in float32: node 'y' (RNN)" in str(report)


def test_a_large_error_is_not_kept_quiet(tmp_path):
    samples = images(12)
    samples[0, 0, 0, 0, 0] = 1e4
    path = save_network("squeeze and excite", tmp_path / "float.onnx")
    with pytest.warns(UserWarning, match="an error of at most"):
        ingot.compile(path, quantize="int8", calibrate={"x": samples})


def test_what_cannot_be_quantised_is_refused(tmp_path):
    path = save_network("squeeze and excite", tmp_path / "float.onnx")
    with pytest.raises(ingot.UserError, match="samples to calibrate with"):
        ingot.compile(path, quantize="int8", target="cortex-m4")
    with pytest.raises(ingot.UserError, match="quantisation to int8"):
        ingot.compile(path, quantize="int4", calibrate={"x": images(8)})
    with pytest.raises(ingot.UserError, match="too few samples"):
        ingot.compile(path, quantize="int8", calibrate={"x": images(2)})
    plain = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[1, 3, 12, 12] x) => (float[1, 3, 12, 12] y) { y = Relu(x) }""")
    with pytest.raises(ingot.UserError, match="no matmul or convolution"):
        ingot.compile(plain, quantize="int8", calibrate={"x": images(8)})
