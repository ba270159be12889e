import gc
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import ingot
import small_models

pytestmark = pytest.mark.usefixtures("in_tmp_path")

X = np.arange(12, dtype=np.float32).reshape(4, 3)
Y = np.maximum(X @ small_models.WEIGHTS, 0)


@pytest.fixture(scope="module")
def dense():
    return ingot.compile(small_models.dense())


@pytest.fixture(scope="module")
def pair():
    return ingot.compile(small_models.pair()).jit()


class Foreign:
    """Another library's tensor, which speaks DLPack and nothing else."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def test_a_model_is_a_path_bytes_or_a_proto():
    model = small_models.dense()
    onnx.save(model, "model.onnx")
    content = model.SerializeToString()
    for form in "model.onnx", Path("model.onnx"), content, bytearray(content), model:
        assert_array_equal(ingot.compile(form)["main"](X), Y, strict=True)


def test_compile_options():
    executable = ingot.compile(
        small_models.pair(),
        target="x86-64-v2",
        input_shapes={"b": (np.int64(2),)},
        constants={"a": (constant := np.float32([1, 2]))},
        dump_to="dump",
    )
    constant[:] = 0
    assert executable.jit().inputs == (ingot.TensorInfo("b", np.dtype("float32"), (2,)),)
    assert_array_equal(executable["main"](np.float32([5, 5])), [[6, 7], [4, 3]])
    assert os.listdir("dump")


def test_jit_gives_one_module_until_it_is_forced():
    executable = ingot.compile(small_models.dense())
    first = executable.jit()
    assert executable.jit() is first
    second = executable.jit(force_recompile=True)
    assert second is not first
    assert executable.jit() is second
    assert_array_equal(first["main"](X), second["main"](X))


def test_export_and_load(dense):
    dense.export_library(Path("model.so"), workspace_dir="work", name="net")
    assert "ingot_net" in Path("model.h").read_text()
    assert os.listdir("work")
    module = ingot.load_module("model.so", threads=3)
    assert (module.threads, module.functions) == (3, ("main",))
    assert_array_equal(module.run({"x": X})["y"], Y)


def test_descriptions(dense):
    function = dense["main"]
    assert function.name == "main"
    assert function.inputs == (ingot.TensorInfo("x", np.dtype("float32"), ("batch", 3)),)
    assert function.outputs == dense.jit().outputs
    assert function.outputs[0].shape == ("batch", 4)


def test_several_outputs_come_in_the_models_order(pair):
    b, a = np.float32([10]), np.float32([1])
    for inputs in {"a": a, "b": b}, types.MappingProxyType({"b": b, "a": a}):
        assert list(pair.run(inputs).items()) == [("total", [11]), ("difference", [9])]
    assert pair["main"](b, a) == ([11], [9])


def test_every_type_goes_through():
    arrays = small_models.of_each_type((2, 3))
    arrays["scalar"] = np.float32(2.5)
    arrays["empty"] = np.zeros((0, 3), np.int8)
    module = ingot.compile(small_models.identities(arrays)).jit()
    arrays["int64"] = arrays["int64"].astype(np.longlong)
    for actual, expected in zip(module.run(arrays).values(), arrays.values(), strict=True):
        assert type(actual) is np.ndarray
        assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        unaligned,
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: Foreign(np.asfortranarray(x)),
        lambda x: Foreign(x[::-1].copy()[::-1]),
        lambda x: Foreign(unaligned(x)),
    ],
)
def test_any_layout_gives_the_same_result(dense, convert):
    assert_array_equal(dense["main"](convert(X)), Y)


def test_broadcast_input(dense):
    assert_array_equal(dense["main"](np.broadcast_to(X[1], (5, 3))), [Y[1]] * 5)


@pytest.mark.parametrize(
    ("convert", "copies"),
    [
        (np.asarray, 0),
        (read_only, 0),
        (Foreign, 0),
        (lambda x: Foreign(read_only(x)), 0),
        (np.asfortranarray, 1),
    ],
)
def test_dense_arrays_are_not_copied(dense, convert, copies):
    array = np.ones((100_000, 3), np.float32)
    function, value = dense["main"], convert(array)
    tracemalloc.start()  # It sees the memory that NumPy allocates, and not Ingot's.
    output = function(value)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak // array.nbytes == copies
    assert_array_equal(output[-1], [0, 0, 3, 6])


def test_outputs_and_functions_outlive_their_module():
    function = ingot.compile(small_models.dense())["main"]
    gc.collect()
    first, second = function(X), function(0 * X)
    del function
    gc.collect()
    second += 1
    assert_array_equal(first, Y)
    assert_array_equal(second, np.ones_like(Y))


def test_a_call_keeps_no_reference(dense):
    array = X.copy()
    before = sys.getrefcount(array)
    dense.jit().run({"x": array})
    dense["main"](Foreign(array))
    with pytest.raises(ingot.Error):
        dense["main"](array, array)
    assert sys.getrefcount(array) == before


def test_threads_call_at_once(dense):
    function = dense["main"]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda scale: function(np.tile(X, (scale, 1)) * scale), range(200))
        for scale, result in enumerate(results):
            assert_array_equal(result, np.tile(Y, (scale, 1)) * scale)


@pytest.mark.parametrize("action", ["compile", "call", "run"])
def test_the_gil_is_released(dense, action):
    model, module = small_models.dense().SerializeToString(), dense.jit()
    array = np.ones((100_000, 3), np.float32)
    act = {
        "compile": lambda: ingot.compile(model),
        "call": lambda: module["main"](array),
        "run": lambda: module.run({"x": array}),
    }[action]
    gate, passed = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: passed.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The other thread now runs only when this one lets it.
    try:
        other.start()
        gate.release()
        for _ in range(1000):
            if not passed:
                act()
        assert passed
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_names_that_are_not_utf8():
    module = ingot.compile(
        small_models.renamed([b"in\xff\xfe", "größe".encode(), b"\x80ode"])
    ).jit()
    name = module.inputs[0].name
    assert os.fsencode(name) == b"in\xff\xfe"
    assert_array_equal(module.run({name: np.float32([-1, 1])})["größe"], [0, 1])
    with pytest.raises(ingot.UserError, match=r"'in\\xff\\xfe' is missing"):
        module.run({})


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"x": X.astype(np.float64)}, r"'x' must be f32\[batch,3\], but is f64\[4,3\]"),
        ({"x": X.astype(np.int32)}, r"but is i32\[4,3\]"),
        ({"x": X[0]}, r"but is f32\[3\]"),
        ({"x": X.T}, r"but is f32\[3,4\]"),
        ({"x": X.astype(np.complex64)}, r"input 'x' must be f32.* but is complex<f32>"),
        ({"x": X.astype(np.longdouble)}, "input 'x': .* no type for NumPy's 'float128'"),
        ({"x": Foreign(X.astype(np.complex64))}, "but is complex<f32>"),
        ({"x": X.astype(object)}, "'object'"),
        ({"x": X.tolist()}, "input 'x': a 'list' is not an array"),
        ({"x": None}, "'NoneType' is not an array"),
        ({"x": X, "z": X}, "'z' is unknown"),
        ({}, "'x' is missing"),
        ({0: X}, "0 is not a name"),
        (X, "takes a dict"),
    ],
)
def test_bad_inputs(dense, inputs, cause):
    with pytest.raises(ingot.UserError, match=cause):
        dense.jit().run(inputs)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "none.onnx"}, "none.onnx.*No such file"),
        ({"model": b""}, "empty"),
        ({"model": 7}, "'int' is not a model"),
        ({"target": "z80"}, "z80"),
        ({"input_shapes": {"z": [1]}}, "'z'"),
        ({"input_shapes": {"x": [None, 3]}}, r"input_shapes\['x'\]: None is not a size"),
        ({"input_shapes": {"x": [-1, 3]}}, "-1 is not a size"),
        ({"input_shapes": {"x": [1.5, 3]}}, "1.5 is not a size"),
        ({"input_shapes": {"x": [2**64, 3]}}, "is not a size"),
        ({"input_shapes": {"x": "13"}}, "give a list"),
        ({"constants": {"x": [[1, 2, 3]]}}, r"constants\['x'\]: a 'list' is not an array"),
        ({"disabled_passes": ["nonesuch"]}, "nonesuch"),
    ],
)
def test_bad_compile(options, cause):
    with pytest.raises(ingot.UserError, match=cause):
        ingot.compile(**{"model": small_models.dense(), **options})


def test_other_bad_requests(dense):
    onnx.save(small_models.dense(), "model.onnx")
    for request, cause in [
        (lambda: dense["forward"], "functions are: 'main'"),
        (dense["main"], "expected 1 input, but got 0"),
        (lambda: dense["main"](X, X), "expected 1 input, but got 2"),
        (lambda: dense.export_library("none/model.so"), "can't write"),
        (lambda: ingot.load_module("model.onnx"), "not an Ingot artifact"),
        (lambda: ingot.load_module("none.so"), "No such file"),
    ]:
        with pytest.raises(ingot.Error, match=cause) as caught:
            request()
        assert type(pickle.loads(pickle.dumps(caught.value))) is ingot.UserError


def test_the_interpreter_exits_cleanly_during_a_call(dense):
    dense.export_library("model.so")
    script = """if True:
        import threading, ingot, numpy
        function = ingot.load_module("model.so", threads=2)["main"]
        started = threading.Event()
        def call_for_ever():
            while True:
                function(numpy.ones((100_000, 3), "float32"))
                started.set()
        threading.Thread(target=call_for_ever, daemon=True).start()
        started.wait()
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (result.returncode, result.stderr) == (0, b"")


def test_export_never_replaces_the_model(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(small_models.dense(), path)
    with pytest.raises(ingot.UserError, match="would replace the model"):
        ingot.compile(path).export_library(path)
    onnx.checker.check_model(path)


def test_large_outputs_that_are_still_held_never_change():
    model = small_models.parse("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    negate = ingot.compile(model)["main"]
    held = {}
    for value, size in enumerate([1 << 16, 1 << 16, 1 << 16, 3 << 14, 1 << 18, 1 << 16] * 2):
        result = negate(np.full(size, value, np.float32))
        if value % 3 != 1:
            held[value] = result[::2]
        del result
    for value, result in held.items():
        assert (result == -value).all()
