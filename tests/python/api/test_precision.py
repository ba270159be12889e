"""Trading precision and padding for speed, from Python and on the command line."""

import numpy as np
import onnx
import onnx.parser
import pytest

import ingot

RANDOM = np.random.default_rng(0)
ROWS, WIDTH = 128, 512


def inputs(count):
    return RANDOM.standard_normal((count, ROWS, WIDTH), dtype=np.float32)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    proto = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        g (float[n, {WIDTH}] x) => (float[n, {WIDTH}] y) {{
            [first] a = MatMul(x, v)
            b = Relu(a)
            [second] y = MatMul(b, w)
        }}""")
    for name in "vw":
        weights = RANDOM.standard_normal((WIDTH, WIDTH), dtype=np.float32) / WIDTH**0.5
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    path = tmp_path_factory.mktemp("precision") / "model.onnx"
    onnx.save(proto, path)
    return path


@pytest.mark.parametrize("bound", [0.03, 0.002])
def test_the_bound_holds_on_other_inputs_even_far_larger_ones(model, bound):
    reports = []
    narrow = ingot.compile(
        model, calibrate={"x": inputs(9)}, max_error=bound, on_calibrated=reports.append
    )
    [report] = reports
    assert [node for node, _ in report.layers] == [
        "node 'first' (MatMul)",
        "node 'second' (MatMul)",
    ]
    assert report.error <= bound
    exact = ingot.compile(model)
    for x in (*inputs(2), inputs(1)[0] * 1000):
        assert relative_error(narrow["main"](x), exact["main"](x)) <= bound


def test_a_bound_that_nothing_meets_gives_the_float32_model_and_says_so(model):
    samples = [x[: 5 + i] for i, x in enumerate(inputs(4))]
    with pytest.warns(UserWarning, match="stays in float32"):
        same = ingot.compile(model, calibrate={"x": samples}, max_error=1e-9)
    np.testing.assert_array_equal(
        same["main"](samples[0]), ingot.compile(model)["main"](samples[0])
    )


def test_labels_alone_give_nothing_to_measure(model):
    proto = onnx.load(model)
    proto.graph.node.append(onnx.helper.make_node("ArgMax", ["y"], ["label"], axis=1))
    proto.graph.output[0].CopyFrom(onnx.helper.make_empty_tensor_value_info("label"))
    with pytest.raises(ingot.UserError, match="add its scores"):
        ingot.compile(proto, calibrate={"x": inputs(6)}, max_error=0.02)


def with_nan(number=np.nan):
    samples = inputs(6)
    samples[4, 7, 7] = number
    return samples


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        ({"X": inputs(6)}, "the samples lack the input 'x'; they have 'X'"),
        ({"x": inputs(6), "y": inputs(6)}, "the samples have 'y', but the model's inputs are 'x'"),
        (
            {"x": inputs(6)[..., :9]},
            r"sample 0 of 'x' is f32\[128,9\], but the model takes f32\[n,512\]",
        ),
        ({"x": inputs(1)[0]}, "one more leading axis"),
        ({"x": inputs(6).astype(np.int64)}, "is i64"),
        ({"x": with_nan()}, "sample 4 of 'x' holds a NaN"),
        ({"x": inputs(3)}, "too few samples to check a bound: 3"),
        ({"x": inputs(6) * 0 + 0}, "1 that differ from one another"),
        ({"x": with_nan(np.inf)}, "sample 4 gives an output of .* even in float32"),
        ({"x": np.float32(1)}, "axis"),
    ],
)
def test_samples_that_do_not_fit_are_refused_with_the_cause(model, samples, cause, tmp_path):
    np.savez(tmp_path / "samples.npz", **samples)
    for given in (samples, tmp_path / "samples.npz"):
        with pytest.raises(ingot.UserError, match=cause):
            ingot.compile(model, calibrate=given, max_error=0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_error": 0.02}, "needs samples"),
        ({"calibrate": {"x": inputs(4)}}, "need a largest error"),
        ({"calibrate": {"x": inputs(4)}, "max_error": 2}, "for 2%, give 0.02"),
        ({"calibrate": {"x": inputs(4)}, "max_error": 0.02, "target": "c"}, "on this CPU"),
        ({"calibrate": [{"x": inputs(1)[0]}], "max_error": 0.02}, "a dict .* not a list$"),
        ({"precision": "fp8"}, "fp32 or bf16"),
        ({"unpad": "mask"}, "no input 'mask' to unpad by"),
    ],
)
def test_options_that_lack_or_exclude_one_another_are_refused(model, options, cause):
    with pytest.raises(ingot.UserError, match=cause):
        ingot.compile(model, **options)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("layout", ["<f4", ">f4", "fortran"])
def test_samples_are_read_however_numpy_saved_them(model, ingot_cli, tmp_path, save, layout):
    samples = with_nan()
    save(
        tmp_path / "s.npz",
        x=np.asfortranarray(samples) if layout == "fortran" else samples.astype(layout),
    )
    flags = "--calibrate", tmp_path / "s.npz", "--max-error", 0.02
    result = ingot_cli("compile", model, "-o", tmp_path / "m.so", *flags, status=2)
    assert "sample 4 of 'x' holds a NaN" in result.stderr
    assert not (tmp_path / "m.so").exists()


def test_the_command_line_reports_its_choice(model, ingot_cli, tmp_path):
    np.savez(tmp_path / "s.npz", x=inputs(6))
    flags = "--calibrate", tmp_path / "s.npz", "--max-error", 0.03
    assert "float32" in ingot_cli("compile", model, "-o", tmp_path / "m.so", *flags).stderr
    assert "already compiled" in ingot_cli("run", tmp_path / "m.so", *flags, status=2).stderr
    assert "on purpose" in ingot_cli("verify", model, *flags, status=2).stderr


def test_bfloat16_is_taken_only_where_it_is_faster(model):
    x = inputs(1)[0]
    with pytest.warns(UserWarning, match="keeps its precision"):
        same = ingot.compile(model, "x86-64-v3", precision="bf16")
    np.testing.assert_array_equal(same["main"](x), ingot.compile(model, "x86-64-v3")["main"](x))
