"""`ingot verify` on sound compiles. Faults are planted in tests/verify."""

import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.numpy

import small_models

pytestmark = pytest.mark.usefixtures("in_tmp_path")

X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


@pytest.fixture
def verify(ingot_cli):
    """Gives the report as JSON, with the text under "text"."""

    def run(model, *flags, status=0, **inputs):
        onnx.save(small_models.parse(model) if isinstance(model, str) else model, "model.onnx")
        if inputs:
            np.savez("in.npz", **inputs)
            flags = ("--inputs", "in.npz", *flags)
        report = json.loads(
            ingot_cli("verify", "model.onnx", *flags, "--json", status=status).stdout
        )
        assert report["agrees"] == (status == 0)
        return report | {"text": ingot_cli("verify", "model.onnx", *flags, status=status).stdout}

    return run


def test_a_sound_model_agrees_and_leaves_no_reproducer(verify):
    report = verify(small_models.dense(), "--reproducer", "out", x=X)
    (output,) = report["outputs"]
    assert (output["name"], output["type"]) == ("y", "f32[5,4]")
    assert 0 < output["compiled_error"] < 1e-6
    for field in ("failure", "fault", "rounding", "first_nan", "first_infinity", "activations"):
        assert report[field] is None
    assert "agrees" in report["text"]
    assert not Path("out").exists()


def test_inputs_and_flags_are_those_of_run(verify):
    model = small_models.dense()
    assert verify(model, "--input", "2x3xf32=1")["outputs"][0]["type"] == "f32[2,4]"
    flags = shlex.split("--fill-mode random --input-shapes x:[9,3] --disabled-pass pack-operands")
    assert verify(model, *flags)["outputs"][0]["type"] == "f32[9,4]"


def test_an_input_that_decides_axes_is_specialised(verify):
    model = "g (float[5,3] x, int64[1] axes) => (float[?,?,?] y) { y = Unsqueeze(x, axes) }"
    report = verify(model, x=X, axes=np.array([1]))
    assert report["specialized_inputs"] == ["axes"]
    assert report["outputs"][0]["type"] == "f32[5,1,3]"


def test_cancellation_is_rounding(verify):
    report = verify(
        """g (float[5,3] x) => (float[5,3] y) <float offset = {3000}> {
            shifted = Add(x, offset)
            squares = Mul(shifted, shifted)
            base = Mul(offset, offset)
            [cancel] small = Sub(squares, base)
            y = Neg(small)
        }""",
        x=X / 100,
    )
    assert report["rounding"]["node"] == {"name": "cancel", "op": "Sub"}
    assert report["rounding"]["cause"] == "magnification"
    assert "'cancel'" in report["text"]


def test_a_sum_that_cancels_is_rounding(verify):
    half = np.random.default_rng(1).normal(size=(8, 500)).astype(np.float32) * 1e4
    report = verify(
        """g (float[8,1000] x) => (float[8,1] y) <int64[1] last = {1}> {
            [total] y = ReduceSum(x, last)
        }""",
        x=np.concatenate([half, -half[:, ::-1]], axis=1),
    )
    assert report["outputs"][0]["compiled_error"] > 0.1
    assert report["rounding"]["node"]["name"] == "total"


def test_a_near_tie_is_rounding(verify):
    """Each column has the same terms in another order, so rounding alone picks the largest."""
    random = np.random.default_rng(2)
    terms = random.normal(size=300).astype(np.float32)
    model = small_models.parse("""g (float[40,300] x) => (int64[40,1] y) {
        scores = MatMul(x, w)
        [pick] y = ArgMax<axis = 1>(scores)
    }""")
    weights = np.stack([random.permutation(terms) for _ in range(3)], axis=1)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    report = verify(model, x=np.repeat(random.normal(size=(40, 1)).astype(np.float32), 300, axis=1))
    assert report["rounding"]["node"]["name"] == "pick"
    assert report["rounding"]["cause"] == "near_tie"


def test_a_long_float16_chain_is_rounding(verify):
    def rounded(name, node):
        return f"{name}a = {node} {name}b = Cast<to = 1>({name}a) {name} = Cast<to = 10>({name}b)"

    steps = " ".join(
        f"{rounded(f'm{i}', f'Mul(t{i}, k)')} {rounded(f't{i + 1}', f'Add(m{i}, t0)')}"
        for i in range(100)
    )
    model = f"g (float16[5,3] t0, float16 k) => (float16[5,3] t100) {{ {steps} }}"
    report = verify(model, t0=X.astype(np.float16), k=np.float16(0.999))
    assert report["rounding"]["cause"] == "accumulation"


def test_float64_reaches_into_loops(verify):
    report = verify(
        """g (float[5,3] x) => (float[5,3] y, float[?,5,3] all) <int64 n = {40}, bool go = {1}> {
            [chaos] y, all = Loop(n, go, x) <body = b (int64 i, bool c, float[5,3] s)
                    => (bool d, float[5,3] t, float[5,3] row) <float k = {3}> {
                d = Identity(c)
                u = Mul(s, k)
                t = Sin(u)
                row = Identity(s)
            }>
        }""",
        x=X,
    )
    assert report["rounding"]["node"] == {"name": "chaos", "op": "Loop"}


MASKED = """g (float[5,3] x, bool[3] keep) => (float[5,3] y) <float zero = {0}> {
    [mask] lowest = Log(zero)
    masked = Where(keep, x, lowest)
    [attend] y = Softmax(masked)
}"""


def test_a_mask_is_only_noted(verify):
    report = verify(MASKED, x=X, keep=np.array([True, False, True]))
    assert report["first_nan"] is None
    assert report["first_infinity"]["node"]["name"] == "mask"
    assert not report["first_infinity"]["reaches_output"]
    assert "Warning" not in report["text"]


def test_the_first_nan_is_traced(verify):
    report = verify(MASKED, x=X, keep=np.zeros(3, bool))
    node = {"name": "attend", "op": "Softmax"}
    assert report["first_nan"] == {"tensor": "y", "node": node, "reaches_output": True}
    assert "Warning: the first NaN is made by node 'attend'" in report["text"]


def test_a_nan_is_traced_through_float16(verify):
    model = "g (float16[5,3] x) => (float16[5,3] y) { n = Neg(x) [root] r = Sqrt(n) y = Exp(r) }"
    assert verify(model, x=X.astype(np.float16))["first_nan"]["node"]["name"] == "root"


def test_a_guess_about_a_rank_is_corrected(verify):
    model = "g (float[3] x) => (int64[] y) { found = NonZero(x) y = Squeeze(found) }"
    assert verify(model, x=np.float32([0, 1, 0]))["rounding"] is None


def test_an_overflow_goes_before_a_mask(verify):
    model = MASKED.replace(
        "y = Softmax(masked)", "p = Softmax(masked) [big] e = Exp(x) y = Add(p, e)"
    )
    report = verify(model, x=X * 1000, keep=np.array([True, False, True]))
    assert report["first_infinity"]["node"]["name"] == "big"


def test_a_nan_in_an_input_is_named(verify):
    report = verify(small_models.dense(), x=X * np.float32("nan"))
    assert report["first_nan"] == {"tensor": "x", "node": None, "reaches_output": True}


LAYERS = """g (float[n,3] x) => (float[3,n] y) {
    [first] z = Tanh(x)
    [turn] m = Transpose(z)
    [second] b = Sigmoid(m)
    [third] y = Softmax(b)
}"""


def peer_activations():
    model = small_models.parse(LAYERS)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in "zmb")
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": X})
    return dict(zip("yzmb", values, strict=True))


def save_npz(arrays, path):
    with Path(path).open("wb") as file:
        np.savez(file, **arrays)


@pytest.mark.parametrize("save", [save_npz, safetensors.numpy.save_file])
def test_activations(verify, save):
    theirs = peer_activations() | {"x": X, "other": X}
    save(theirs, "theirs")
    report = verify(LAYERS, "--activations", "theirs")
    assert report["activations"] == {
        "matched": 5,
        "unmatched": ["other"],
        "mismatches": [],
        "first_difference": None,
    }
    assert "5 of 6 names" in report["text"]

    theirs["m"][2, 1] += 0.002
    theirs["b"] += 1
    save(theirs, "theirs")
    report = verify(LAYERS, "--activations", "theirs", status=1)
    first = report["activations"]["first_difference"]
    assert (first["tensor"], first["node"]["name"], first["count"]) == ("m", "turn", 1)
    assert first["worst"]["index"] == [2, 1]
    assert report["failure"] is None
    assert "'turn'" in report["text"]


def test_activations_of_other_shapes_and_types(verify):
    theirs = peer_activations()
    np.savez("theirs.npz", z=theirs["z"].astype(np.float16), b=theirs["b"].T)
    report = verify(LAYERS, "--activations", "theirs.npz", status=1, x=X)["activations"]
    assert report["mismatches"] == [
        {"tensor": "z", "actual_type": "f16[5,3]", "expected_type": "f32[5,3]"},
        {"tensor": "b", "actual_type": "f32[5,3]", "expected_type": "f32[3,5]"},
    ]
    assert report["first_difference"]["tensor"] == "b"


def test_activations_of_another_input(verify):
    np.savez("theirs.npz", x=X, **peer_activations())
    report = verify(LAYERS, "--activations", "theirs.npz", status=1, x=X + 1)
    assert report["activations"]["first_difference"]["tensor"] == "x"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("missing.onnx", "No such file"),
        ("inputs.npz", "not an ONNX model"),
        ("model.onnx", "'x' (f32[batch,3]) is missing"),
        ("model.onnx --input 2x4xf32=0", "f32[2,4]"),
        ("model.onnx --input 2x3xi32=0", "i32[2,3]"),
        ("model.onnx --inputs inputs.npz --disabled-pass none", "no optional pass 'none'"),
        ("model.onnx --inputs inputs.npz --function f", "'f'"),
        ("model.onnx --activations missing", "No such file"),
        ("model.onnx --activations model.onnx", "neither"),
        ("model.onnx --activations inputs.npz", "'p', 'y'"),
        ("model.onnx --activations cut.safetensors", "truncated"),
        ("model.onnx --inputs inputs.npz --reproducer .", "replace the model"),
        ("model.onnx --inputs inputs.npz --reproducer inputs.npz/out", "not a folder"),
        ("gather.onnx --input 3xf32=0 --input i64=3", "'look'"),
    ],
)
def test_bad_input(ingot_cli, command, cause):
    onnx.save(small_models.dense(), "model.onnx")
    gather = "g (float[3] x, int64 i) => (float y) { [look] y = Gather(x, i) }"
    onnx.save(small_models.parse(gather), "gather.onnx")
    np.savez("inputs.npz", x=X)
    Path("cut.safetensors").write_bytes(safetensors.numpy.save({"y": X})[:-1])
    before = sorted(Path().iterdir())
    result = ingot_cli("verify", *shlex.split(command), status=2)
    assert cause in result.stderr
    assert result.stdout == ""
    assert sorted(Path().iterdir()) == before


def test_an_artifact_is_refused(ingot_cli):
    onnx.save(small_models.dense(), "model.onnx")
    ingot_cli("compile", "model.onnx", "-o", "model.so")
    assert "give the model" in ingot_cli("verify", "model.so", status=2).stderr


def test_a_long_sum_of_equal_terms_stays_near_the_float64_run(verify):
    model = "g (float[100000,16] x) => (float[1,16] y) <int64[1] a = {0}> { y = ReduceSum(x, a) }"
    assert verify(model, "--input", "100000x16xf32=0.1")["outputs"][0]["compiled_error"] < 1e-5


@pytest.mark.parametrize("name", ["mnist-8", "paddleocr-cls", "yunet-n-320"])
def test_no_false_alarm_on_a_real_model(ingot_cli, test_data, name):
    folder = test_data / "real" / name
    flags = ("--inputs", folder / "inputs.npz", "--activations", folder / "expected.npz")
    assert "values agree" in ingot_cli("verify", folder / "model.onnx", *flags).stdout


def test_the_rounding_of_winograd_is_no_fault(ingot_cli, tmp_path):
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (float[1,64,24,24] x) => (float[1,64,22,22] y) { y = Conv (x, w) }""")
    weights = random.standard_normal((64, 64, 3, 3), dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    assert "fallback" in ingot_cli("inspect", tmp_path / "model.onnx").stdout
    # Large values add to the error of the small results that share their tile.
    np.save(tmp_path / "x.npy", np.exp(4 * random.standard_normal((1, 64, 24, 24), np.float32)))
    ingot_cli("verify", tmp_path / "model.onnx", "--input", f"@{tmp_path / 'x.npy'}")


SAMPLER = """g (float[5,3] x) => (float[5,3] y, int32[5,9] tokens) {
    noise = RandomNormalLike(x)
    noisy = Add(x, noise)
    y = Tanh(noisy)
    tokens = Multinomial <sample_size = 9, seed = 2.0> (y)
}"""


@pytest.mark.parametrize("flags", [[], ["--seed=7"], ["--target=c"]])
def test_both_sides_get_the_same_draws(verify, flags):
    assert verify(SAMPLER, *flags, x=X)["outputs"][0]["compiled_error"] < 1e-4


def test_another_system_is_compared_on_its_own_draws(verify):
    noise = X[::-1]
    theirs = {"x": X, "noise": noise, "noisy": X + noise, "y": np.tanh(X + noise)}
    np.savez("theirs.npz", **theirs, tokens=np.zeros((5, 9), np.int32))
    report = verify(SAMPLER, "--activations", "theirs.npz")
    assert report["activations"]["drawn"] == ["noise", "tokens"]

    del theirs["noise"]
    np.savez("theirs.npz", **theirs | {"y": theirs["y"] + 1})
    report = verify(SAMPLER, "--activations", "theirs.npz", status=1)["activations"]
    assert (report["drawn"], report["first_difference"]["tensor"]) == (["noisy"], "y")


@pytest.mark.parametrize(("odd", "status"), [("unused", 0), ("t", 1)])
def test_an_activation_of_an_unknown_type_counts_only_if_the_model_has_it(
    ingot_cli, tmp_path, odd, status
):
    onnx.save(
        small_models.parse("g (float[2] x) => (float[2] y) { t = Neg(x) y = Neg(t) }"),
        tmp_path / "m.onnx",
    )
    x = np.float32([1, 2])
    stored = safetensors.numpy.save({"x": x, "y": x, odd: np.uint8([1, 2])})
    (tmp_path / "theirs").write_bytes(stored.replace(b'"U8"', b'"Q3"'))
    ingot_cli("verify", "m.onnx", "--activations=theirs", cwd=tmp_path, status=status)
