"""What a service needs: threads, forks, pickles, Ctrl-C and limits."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import ingot
import small_models
from resources import assert_no_growth
from small_models import parse

pytestmark = pytest.mark.usefixtures("in_tmp_path")

ATTENTION = """g (float[n,32] x) => (float[n,32] y) {
    t = Transpose(x) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, x) }"""
ROWS = np.random.default_rng(0).standard_normal((300, 32), np.float32)
FOREVER = """g (float[1] x) => (float[1] y) {
    go = Constant<value = bool {1}>()
    y = Loop("", go, x) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] z) {
        d = Identity(c) z = Sin(a) }> }"""


@pytest.fixture(scope="module")
def attention():
    return ingot.compile(parse(ATTENTION))


def test_eight_threads_get_the_bits_of_one_in_flat_memory(attention):
    sizes = [*range(1, 40), 150, 300]
    expected = [attention.mod.load(1)["main"](ROWS[:n]).tobytes() for n in sizes]
    shared = attention.mod.load(2)["main"]
    together = threading.Barrier(8)

    def call_many(seed):
        together.wait()
        for i in np.random.default_rng(seed).integers(len(sizes), size=500):
            assert shared(ROWS[: sizes[i]]).tobytes() == expected[i]

    with ThreadPoolExecutor(8) as pool:
        # Each context grows to the largest call once, so the bound is theirs together.
        assert_no_growth(lambda: [*pool.map(call_many, range(8))], 25, allowed=8 << 18)


def test_a_module_works_after_a_fork(attention):
    function = attention.mod.load(2)["main"]
    expected = function(ROWS)
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        fresh = ingot.compile(parse(ATTENTION))["main"]
        os._exit(0 if all(np.array_equal(f(ROWS), expected) for f in (function, fresh)) else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert_array_equal(function(ROWS), expected)


def test_pickles_run_in_another_process(attention):
    attention.export_library("model.so")
    loaded = ingot.load_module("model.so", threads=1)
    os.remove("model.so")
    things = attention, attention.jit(), loaded, attention["main"], ROWS
    Path("all.pickle").write_bytes(pickle.dumps(pickle.loads(pickle.dumps(things))))
    program = """if True:
        import pickle, sys
        *modules, function, rows = pickle.load(open("all.pickle", "rb"))
        assert modules[2].threads == 1
        modules[0].export_library("again.so")
        pickle.dump([function(rows), *(x["main"](rows) for x in modules)], sys.stdout.buffer)"""
    results = pickle.loads(subprocess.check_output([sys.executable, "-c", program]))
    results.append(ingot.load_module("again.so")["main"](ROWS))
    assert_array_equal(results, [attention["main"](ROWS)] * 5)


def interrupt(action, after=0.2):
    def act_as_ctrl_c(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, act_as_ctrl_c)
    try:
        signal.setitimer(signal.ITIMER_REAL, after)
        with pytest.raises(KeyboardInterrupt):
            action()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_ctrl_c_is_not_lost_while_a_tensor_is_borrowed():
    class Interrupted:
        def __dlpack__(self, **_):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ingot.compile(small_models.dense())["main"](Interrupted())


def test_ctrl_c_stops_a_compile():
    model = small_models.chain(400).SerializeToString()
    os.mkdir("stages")
    interrupt(lambda: ingot.compile(model, dump_to="stages"), after=0.05)
    assert not any("generate" in name for name in os.listdir("stages"))


def test_ctrl_c_stops_an_endless_loop_each_time():
    function = ingot.compile(parse(FOREVER))["main"]
    for _ in range(2):
        interrupt(lambda: function(np.float32([1])))


def test_ctrl_c_stops_one_huge_step_and_the_module_works_on(attention):
    interrupt(lambda: attention["main"](np.zeros((1 << 20, 32), np.float32)))
    assert_array_equal(attention["main"](ROWS[:1]), ROWS[:1])


def test_ctrl_c_stops_a_kernel():
    cell = ingot.Buffer[(1,), "float32"]

    @ingot.kernel
    def spin(x: cell):
        while x[0] < 2:
            x[0] = x[0] * 0.5

    function = ingot.compile(spin)["spin"]
    interrupt(lambda: function(np.float32([1])))


def test_a_call_past_the_limit_on_memory_is_refused(ingot_cli):
    onnx.save(
        parse("g (float[n,1] x) => (float[n,n] y) { t = Transpose(x) y = Add(x, t) }"), "a.onnx"
    )
    ingot_cli("compile", "a.onnx", "-o", "a.so")
    function = ingot.load_module("a.so", max_memory=1 << 20)["main"]
    with pytest.raises(ingot.Error, match="memory"):
        function(np.ones((1000, 1), np.float32))
    assert function(np.ones((500, 1), np.float32)).sum() == 500_000
    flags = ["--input=1000x1xf32=1", "--max-memory=1MB"]
    assert "memory" in ingot_cli("run", "a.so", *flags, status=2).stderr
    with pytest.raises(ingot.Error, match="memory"):
        ingot.load_module("a.so")["main"](np.ones((1_000_000, 1), np.float32))


DOUBLINGS = " ".join(f"t{i + 1} = Concat<axis=0>(t{i}, t{i})" for i in range(33))


@pytest.mark.parametrize(
    "body",
    [
        f"t0 = Constant<value = float[2] {{1, 2}}>() {DOUBLINGS} s = ReduceSum(t33)",
        """n = Constant<value = int64[2] {200000, 200000}>() t = ConstantOfShape(n)
           e = Exp(t) s = ReduceSum<keepdims=0>(e)""",
        """a = Constant<value = int64 {0}>() b = Constant<value = int64 {2000000000}>()
           c = Constant<value = int64 {1}>() r = Range(a, b, c)
           f = Cast<to=1>(r) s = ReduceSum(f)""",
    ],
)
def test_folding_builds_nothing_huge_from_a_tiny_file(body, cli_path):
    onnx.save(parse(f"g (float[1] x) => (float[1] y) {{ {body} y = Add(x, s) }}"), "bomb.onnx")
    # A child of this process would inherit its peak.
    measured = ["time", "--format=%M", "--output=peak"]
    subprocess.run([*measured, cli_path, "compile", "bomb.onnx", "-o", "bomb.so"], check=True)
    assert int(Path("peak").read_text()) < 1 << 20, "in KiB"
    assert os.path.getsize("bomb.so") < 64 << 20


def test_a_file_past_the_limit_is_refused(ingot_cli):
    with open("huge.onnx", "wb") as file:
        file.write(small_models.dense().SerializeToString())
        file.truncate(17 << 30)
    assert "may have 16 GiB" in ingot_cli("compile", "huge.onnx", "-o", "a.so", status=2).stderr


def test_inspect_runs_none_of_an_artifacts_code(ingot_cli):
    Path("op.cpp").write_text("""#include <cstdio>
        #include <ingot/op.hpp>
        static const auto* trace = std::fopen("loaded", "w");
        INGOT_OPERATOR(Nothing).input("x").output("y").cpu([](const ingot::op::Call&) {});""")
    ingot_cli("op", "build", "op.cpp", "-o", "op.so")
    model = parse("g (float[1] x) => (float[1] y) { y = my.Nothing(x) }")
    model.opset_import.add(domain="my", version=1)
    onnx.save(model, "model.onnx")
    ingot_cli("compile", "model.onnx", "--ops", "op.so", "-o", "model.so")
    os.remove("loaded")
    for flags in ([], ["--json"]):
        ingot_cli("inspect", "model.so", *flags)
    assert not Path("loaded").exists()
    ingot_cli("run", "model.so", "--fill-mode=ones")
    assert Path("loaded").exists()
