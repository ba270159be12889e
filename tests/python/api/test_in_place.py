"""Caches that are updated where they lie: the caller's, a loop's, and a model's state."""

import ctypes
import json
import subprocess
import tarfile

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import ingot
from tflite_models import Op, Subgraph, T, constant, encode
from tflite_samples import floats, handle

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def parse(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 11, opset_import: ["" : 24]> g {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    return model


SCATTER = parse("""(float[1,6,2] past, float[1,1,2] new, int64[1] at)
    => (float[1,6,2] present, float[1,2] total) <int64[1] axes = {1}> {
    present = TensorScatter(past, new, at) total = ReduceSum<keepdims = 0>(present, axes) }""")
NEW = np.float32([[[1, 2]]])


@pytest.fixture(scope="module")
def module():
    return ingot.compile(SCATTER).jit()


@pytest.fixture
def described(ingot_cli):
    def inspect(model):
        onnx.save(model, "model.onnx")
        return json.loads(ingot_cli("inspect", "model.onnx", "--json").stdout)["functions"][0]

    return inspect


def test_the_description_and_the_header_name_the_input(module, described, tmp_path):
    assert [x.may_share for x in module.outputs] == ["past", None]
    assert [x.get("may_share") for x in described(SCATTER)["outputs"]] == [0, None]
    ingot.compile(SCATTER).export_library("model.so")
    assert (tmp_path / "model.h").read_text().count("may share the memory of input 0") == 1


def test_an_input_changes_only_if_it_is_given_as_the_output(module):
    cache = np.zeros((1, 6, 2), np.float32)
    feeds = {"past": cache, "new": NEW, "at": np.array([4])}
    expected = module.run(feeds)["present"]
    assert not cache.any()

    other = np.full_like(cache, 9)
    assert module.run(feeds, out={"present": other})["present"] is other
    assert_array_equal(other, expected)
    assert not cache.any()

    assert module.run(feeds, out={"present": cache})["present"] is cache
    assert_array_equal(cache, expected)
    present, total = module["main"](cache, NEW, np.array([0]), out={"present": cache})
    assert present is cache
    assert total.tolist() == [[2, 4]]


def test_bad_outputs_are_refused(module):
    room = np.zeros((1, 7, 2), np.float32)
    cache = room[:, :6]
    for out, message in [
        ({"past": cache}, "output 'past' is unknown; the model's outputs are: 'present', 'total'"),
        ({"present": room}, r"output 'present' must be f32\[1,6,2\]"),
        ({"present": room[:, 1:]}, "output 'present' overlaps input 'past'"),
        ({"total": room[:, 0]}, "output 'total' overlaps input 'past'"),
        ({"present": np.broadcast_to(cache, cache.shape)}, "output 'present': .* read-only"),
        ([cache], "out must be a dict"),
    ]:
        with pytest.raises(ingot.UserError, match=message):
            module.run({"past": cache, "new": NEW, "at": np.array([4])}, out=out)
    assert not room.any()


def test_a_weight_that_a_loop_carries_is_as_good_as_one_that_it_captures(described):
    weights = {"w": np.ones((40, 40), np.float32), "n": np.array(3), "yes": np.array(True)}
    carried = """(float[1,40] x) => (float[1,40] y) { y, unused = Loop(n, yes, x, w)
        <body = b (int64 i, bool c, float[1,40] h, float[40,40] k)
            => (bool d, float[1,40] o, float[40,40] same) {
            d = Identity(c) o = MatMul(h, k) same = Identity(k) }> }"""
    captured = """(float[1,40] x) => (float[1,40] y) { y = Loop(n, yes, x)
        <body = b (int64 i, bool c, float[1,40] h) => (bool d, float[1,40] o) {
            d = Identity(c) o = MatMul(h, w) }> }"""
    ours, best = (
        [(x["schedule"], x["result"]) for x in described(parse(text, **weights))["steps"]]
        for text in (carried, captured)
    )
    assert ours == best
    y = ingot.compile(parse(carried, **weights))["main"](np.ones((1, 40), np.float32))
    assert_array_equal(y, np.full((1, 40), 40**3))


def variable_with_rows():
    """`put` writes a row of a variable and then reads any row. `fill` replaces all of it."""
    resource, find = handle()
    old, new, row, whole = floats(4, 2), floats(4, 2), floats(1, 2), floats(4, 2)
    put = [
        find,
        Op("READ_VARIABLE", [resource], [old]),
        Op("DYNAMIC_UPDATE_SLICE", [old, floats(1, 2), T("int32", (2,))], [new]),
        Op("ASSIGN_VARIABLE", [resource, new], []),
        Op("GATHER_ND", [new, T("int32", (1, 1))], [row]),
    ]
    fill = [
        find,
        Op("MUL", [floats(4, 2), constant([1], "float32")], [whole]),
        Op("ASSIGN_VARIABLE", [resource, whole], []),
    ]
    return encode(Subgraph(put), Subgraph(fill, outputs=[whole]), signatures=["put", "fill"])


def firmware(ingot_cli, model):
    """The code for a microcontroller, built for this machine."""
    ingot_cli("compile", model, "--target", "micro", "-o", "m.tar")
    with tarfile.open("m.tar") as tar:
        tar.extractall("m", filter="data")
        sources = [f"m/{name}" for name in tar.getnames() if name.endswith(".c")]
    flags = ["-shared", "-fPIC", "-Wall", "-Werror", "-Im/codegen/host/include"]
    library = model.with_suffix(".so")
    subprocess.run(["cc", *flags, *sources, "-o", library], check=True)
    return ctypes.CDLL(library)


def call(function, *arrays):
    if function(*(x.ctypes for x in arrays)):
        raise ingot.UserError("the firmware reports a fault")
    return arrays[-1]


@pytest.mark.parametrize("target", ["host", "c", "micro"])
def test_state_survives_failures_and_other_functions(target, ingot_cli, tmp_path):
    model = tmp_path / "model.tflite"
    model.write_bytes(variable_with_rows())
    if target == "micro":
        code = firmware(ingot_cli, model)
        reset = code.ingot_m_reset

        def put(*inputs):
            return call(code.ingot_m_run_put, *inputs, np.empty((1, 2), np.float32))

        def fill(x):
            return call(code.ingot_m_run_fill, x, np.empty_like(x))
    else:
        ingot.compile(model, target=target).export_library("model.so")
        module = ingot.load_module("model.so")
        put, fill, reset = module["put"], module["fill"], module.reset_state

    def write_and_read(value, written, read):
        row = np.full((1, 2), value, np.float32)
        return put(row, np.int32([written, 0]), np.int32([[read]]))[0, 0]

    assert write_and_read(1, 0, 0) == write_and_read(2, 1, 0) == 1
    with pytest.raises(ingot.UserError):
        write_and_read(7, 1, 4)
    assert write_and_read(3, 2, 1) == 2
    fill(np.full((4, 2), 5, np.float32))
    assert write_and_read(4, 3, 1) == 5
    reset()
    assert write_and_read(4, 3, 1) == 0


def test_firmware_updates_a_cache_in_place(ingot_cli, tmp_path):
    onnx.save(SCATTER, tmp_path / "model.onnx")
    run = firmware(ingot_cli, tmp_path / "model.onnx").ingot_m_run
    cache, total = np.ones((1, 6, 2), np.float32), np.empty((1, 2), np.float32)
    for present in np.empty_like(cache), cache:
        assert call(run, cache, NEW, np.array([4]), present, total).tolist() == [[6, 7]]
        assert present[0, :, 1].tolist() == [1, 1, 1, 1, 2, 1]
