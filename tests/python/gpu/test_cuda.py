"""What the runtime asks of CUDA, by the log of the fake driver."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import gpu_models
import ingot
import small_models

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_a_steady_call_is_one_graph_launch_on_the_callers_stream(gpu):
    gpu.compile(small_models.chain(3))
    gpu.run("""
        main = ingot.load_module("model.so")["main"]
        assert sum(x.startswith("upload") for x in calls()) == 2, "the weights and the status"
        x, other = (ingot.tensor(np.full((7, 1), i, "f"), "cuda") for i in (1, 2))
        with ingot.cuda_stream(77):
            main(x)
            recorded = [x for x in calls() if x[0] in "oi"]
            assert recorded == ["overlap 1", "overlap 1", "instantiate 3"]
            y = main(x)
            assert (made := calls()) == ["graph 77"], made
            assert (y.device, y.shape, y.dtype) == ("cuda:0", (7, 4), np.float32)
            del y
            y = main(other)
            assert (made := calls()) == ["follow 0", "update 0", "graph 77"], made
        y.__dlpack__(stream=77)
        assert calls() == []
        y.__dlpack__(stream=5)
        assert calls() == ["follow 77"]
        np.testing.assert_allclose(y.numpy(), 2)
        ingot.testing.expect_close(y, np.full((7, 4), 2, "f"))
        np.testing.assert_allclose(main(np.ones((7, 1), "f")), 1)
    """)


def test_a_cache_on_the_device_is_updated_without_a_copy(gpu):
    gpu.compile(
        small_models.parse("""g (float[4,2] past, int64[1,1] at, float[1,2] new)
            => (float[4,2] present) { present = ScatterND(past, at, new) }""")
    )
    gpu.run("""
        main = ingot.load_module("model.so")["main"]
        arrays = np.zeros((4, 2), "f"), np.array([[2]]), np.ones((1, 2), "f")
        cache, *rest = (ingot.tensor(x, "cuda") for x in arrays)
        def launches(**options):
            calls()
            assert main(cache, *rest, **options).numpy()[:, 0].tolist() == [0, 0, 1, 0]
            (made,) = (x for x in calls() if x.startswith("instantiate"))
            return int(made.split()[1])
        assert launches() == launches(out={"present": cache}) + 1
    """)


def test_all_memory_is_freed_and_a_lack_of_it_is_survived(gpu):
    gpu.compile(small_models.dense())
    gpu.run(
        """
        main = ingot.load_module("model.so")["main"]
        with pytest.raises(ingot.UserError, match="no room for another 1200000 bytes"):
            main(np.ones((100_000, 3), "f"))
        assert main(np.ones((1, 3), "f")).tolist() == [[0, 0, 3, 6]]
        del main
        made = names()
        assert made.count("allocate") == made.count("free")
    """,
        MEMORY=1_000_000,
    )


def test_a_tensor_on_the_wrong_device(gpu):
    ingot.compile(small_models.dense()).export_library("for_cpu.so")
    gpu.compile(small_models.dense())
    gpu.run("""
        x = ingot.tensor(np.ones((1, 3), "f"), "cuda")
        with pytest.raises(ingot.UserError, match="input 'x'.*on a CUDA device; copy it"):
            ingot.load_module("for_cpu.so")["main"](x)
        with pytest.raises(ingot.UserError, match="there is no CUDA device 1; this machine has 1"):
            ingot.tensor(np.ones((1, 3), "f"), "cuda:1")
    """)


SUM = "g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"
# As a tensor of PyTorch's, it lends memory that is used again as soon as it is released.
FOREIGN = """
        import ctypes, weakref
        released = []
        class Foreign:
            def __init__(self, array):
                self.array = array
            __dlpack_device__ = lambda self: (2, 0)
            def __dlpack__(self, **options):
                view = self.array[:]
                weakref.finalize(view, released.append, True)
                capsule = view.__dlpack__()
                pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
                tensor = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
                ctypes.c_uint64.from_address(tensor).value |= 1 << 52  # It is on device 0.
                ctypes.c_int32.from_address(tensor + 8).value = 2
                return capsule
        main = ingot.load_module("model.so")["main"]
        x = ingot.tensor(np.ones(256, "f"), "cuda")
"""


def test_a_model_follows_its_inputs_to_any_device(gpu):
    gpu.compile(small_models.parse(SUM))
    gpu.run(
        """
        main = ingot.load_module("model.so")["main"]
        first, second = (ingot.tensor(np.ones(3, "f"), f"cuda:{i}") for i in (0, 1))
        for x in (second, first, second):
            y = main(x, x)
            assert (y.__dlpack_device__(), y.numpy().tolist()) == (x.__dlpack_device__(), [2, 2, 2])
        assert [x for x in calls() if x.startswith("load")] == ["load 0", "load 1"]
        with pytest.raises(ingot.UserError, match="'b' is on CUDA device 0, but .* on device 1"):
            main(second, first)
        main(np.full(3, 2, "f"), np.ones(3, "f"), out={"y": second})
        assert second.numpy().tolist() == [3, 3, 3]
    """,
        DEVICES=2,
    )


def test_a_device_is_chosen_by_its_number(gpu, ingot_cli):
    gpu.compile(small_models.dense())
    script = """
        with ingot.cuda_device(1):
            main = ingot.load_module("model.so")["main"]
            assert ingot.tensor([1], "cuda").device == "cuda:1"
        assert main(np.ones((1, 3), "f")).tolist() == [[0, 0, 3, 6]]
        assert [x for x in calls() if x.startswith("load")] == ["load 1"]
        assert ingot.tensor([1], "gpu").device == "cuda:0"
    """
    gpu.run(script, DEVICES=2)
    command, two = ["run", "model.onnx", "--fill-mode", "ones"], gpu.environment(DEVICES=2)
    ingot_cli(*command, "--device", "cuda:1", env=two)
    assert re.findall(r"\bload .", Path("log").read_text()) == ["load 1"]
    assert "no CUDA device 2" in ingot_cli(*command, "--device=cuda:2", env=two, status=2).stderr


def test_the_child_of_a_fork_finds_no_device(gpu):
    gpu.run("""
        import os
        assert ingot.device_count("cuda") == 1
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        else:
            assert ingot.device_count("cuda") == 0
            with pytest.raises(ingot.UserError, match="spawn"):
                ingot.tensor([1], "cuda")
    """)


def test_a_state_keeps_a_model_on_its_device(gpu, test_data):
    script = f"""
        main = ingot.compile("{test_data}/micro/models/mnist_lstm_int8.tflite", "cuda")["main"]
        with pytest.raises(ingot.UserError, match="with a state stays where it was loaded, on 0"):
            main(ingot.tensor(np.ones(main.inputs[0].shape, np.int8), "cuda:1"))
    """
    gpu.run(script, DEVICES=2)


def test_a_tensor_on_a_device_is_copied_and_shown(gpu):
    script = """
        import pickle
        x = ingot.tensor(np.float32([[1, 2]]), "cuda:1")
        assert repr(x) == "<ingot tensor float32[1,2] on cuda:1>"
        copies = [ingot.tensor(x, "cuda"), ingot.tensor(x), pickle.loads(pickle.dumps(x))]
        assert [y.device for y in copies] == ["cuda:0", "cpu", "cuda:1"]
        for y in [*copies, np.from_dlpack(x, device="cpu")]:
            assert np.asarray(y).tolist() == [[1, 2]]
        with pytest.raises(ingot.UserError, match="unknown device '0'; use cpu, cuda, cuda:N"):
            ingot.tensor(x, 0)
        with pytest.raises(ingot.UserError, match="'default' is no CUDA stream"):
            ingot.cuda_stream("default")
    """
    gpu.run(script, DEVICES=2)


def test_an_input_lives_until_its_launch_is_done(gpu):
    gpu.compile(small_models.parse(SUM))
    gpu.run(
        FOREIGN
        + """
        y = main(Foreign(np.ones(256, "f")), x)
        main(x, x)
        assert released == []
        y.numpy()
        main(x, x)
        assert released == [True]
    """
    )


def test_an_output_is_not_reused_while_another_stream_may_read_it(gpu):
    gpu.compile(small_models.parse(SUM))
    gpu.run(
        FOREIGN
        + """
        def allocates():
            calls()
            main(x, x)
            return "allocate" in names()
        main(x, x).__dlpack__(stream=1)
        assert not allocates()
        main(x, x).__dlpack__(stream=5)
        assert allocates()
        with ingot.cuda_stream(7):
            assert allocates() and not allocates()
    """
    )


def test_a_change_of_stream_waits_only_for_the_last_call_and_not_on_the_host(gpu):
    gpu.compile(small_models.parse(SUM))
    gpu.run(
        FOREIGN
        + """
        other = Foreign(np.ones(256, "f"))
        for stream in (7, 8):
            calls()
            with ingot.cuda_stream(stream):
                main(other, other, out={"y": Foreign(np.ones(256, "f"))})
        assert [x for x in calls() if x != "update 0"] == ["follow 7", "graph 8"]
    """
    )


def test_a_captured_call_only_launches_and_keeps_its_memory(gpu):
    gpu.compile(
        small_models.parse("""g (float[n,1] x) => (float[n,1] y) <int64 axis = {1}> {
            a = Relu(x) b = CumSum(a, axis) y = Abs(b) }""")
    )
    gpu.run("""
        main = ingot.load_module("model.so")["main"]
        small, large = (ingot.tensor(np.ones((n, 1), "f"), "cuda") for n in (7, 700))
        calls()
        with ingot.cuda_stream(99):
            main(small)
            assert [x for x in calls() if "allocate" not in x] == ["kernel 99"] * 2
            with pytest.raises(ingot.UserError, match="captured, but this call needs the host"):
                main(np.ones((7, 1), "f"))
        np.testing.assert_allclose(main(large).numpy(), 1)
        assert "free" not in names()
    """)


def test_a_model_that_draws_is_not_captured(gpu):
    gpu.compile(small_models.parse("g (float[3] x) => (float[3] y) { y = RandomUniformLike(x) }"))
    gpu.run("""
        x = ingot.tensor(np.ones(3, "f"), "cuda")
        with ingot.cuda_stream(99), pytest.raises(ingot.UserError, match="draws new random"):
            ingot.load_module("model.so")["main"](x)
    """)


def test_tensors_that_are_not_aligned_are_copied(gpu):
    gpu.compile(small_models.parse(SUM.replace("[n]", "[256]")))
    gpu.run(
        FOREIGN
        + """
        given, result = np.arange(257, dtype="f"), np.zeros(258, "f")
        calls()
        main(Foreign(given[1:]), x, out={"y": Foreign(result[1:-1])})
        assert names().count("copy") == 2
        assert result.tolist() == [0, *range(2, 258), 0]
    """
    )


def make_nvrtc(folder, major):
    """One that refuses every source, and says which it is."""
    folder.mkdir(parents=True)
    source = f"""#include <string.h>
        int nvrtcCreateProgram() {{ return 0; }} int nvrtcDestroyProgram() {{ return 0; }}
        int nvrtcVersion() {{ return 1; }} int nvrtcCompileProgram() {{ return 5; }}
        int nvrtcGetProgramLogSize(void* program, long* size) {{ return *size = 16, 0; }}
        int nvrtcGetProgramLog(void* program, char* log) {{
            return !strcpy(log, "from pip, {major}");
        }}"""
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / f"libnvrtc.so.{major}"]
    subprocess.run(command, input=source, text=True, check=True)


def test_nvrtc_from_pip_is_found_and_suits_the_driver(gpu):
    make_nvrtc(Path("packages/nvidia/cuda_nvrtc/lib"), 12)
    make_nvrtc(Path("packages/nvidia/cu13/lib"), 13)
    Path("dense.onnx").write_bytes(small_models.dense().SerializeToString())
    settings = {"variables": {"PYTHONPATH": "packages"}, "has_nvrtc": False, "VERSION": 12040}
    script = """
        with pytest.raises(ingot.UserError, match="from pip, 12"):
            ingot.compile("dense.onnx", "auto")
    """
    gpu.run(script, **settings)
    shutil.rmtree("packages/nvidia/cuda_nvrtc")
    gpu.run("assert ingot.nn.Platform().device == 'cpu'", **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"DEVICES": 0}, "finds no device"),
        ({"LEVEL": 86}, "is for sm_90, and this GPU is sm_86"),
        ({"MEMORY": 8}, "no room"),
    ],
)
def test_an_artifact_that_cannot_load(gpu, settings, message):
    gpu.compile(small_models.dense())
    gpu.run(
        f"""
        with pytest.raises(ingot.UserError, match={message!r}):
            ingot.load_module("model.so")
    """,
        **settings,
    )


def test_a_later_gpu_with_less_shared_memory(gpu):
    model = small_models.parse("""g (float16[64,2048] x, float16[2048,8448] w)
        => (float16[64,8448] y) { y = MatMul(x, w) }""")
    gpu.compile(model)
    script = """
        main = ingot.load_module("model.so")["main"]
        with pytest.raises(ingot.UserError, match="more shared memory .* for sm_120"):
            main(np.ones((64, 2048), "e"), np.ones((2048, 8448), "e"))
    """
    gpu.run(script, LEVEL=120)


def test_the_best_device_is_picked(gpu, ingot_cli):
    gpu.compile(small_models.dense())
    Path("dense.onnx").write_bytes(small_models.dense().SerializeToString())
    listed = json.loads(ingot_cli("devices", "--json", env=gpu.environment()).stdout)
    assert [(x["name"], x["target"]) for x in listed if x["auto"]] == [("Fake 0", "sm_90")]
    command = ["run", "dense.onnx", "--input", "1x3xf32=1", "--expected-output", "1x4xf32=0 0 3 6"]
    ingot_cli(*command, "--device", "auto", env=gpu.environment())
    assert "graph 0" in Path("log").read_text()
    gpu.run("assert (ingot.nn.Platform().device, ingot.device_count('gpu')) == ('cuda', 1)")
    gpu.run("assert ingot.device_count('gpu') == 0", LEVEL=75)
    old = gpu.environment(LEVEL=75)
    ingot_cli(*command, "--device", "auto", env=old)
    assert "needs sm_80" in ingot_cli(*command, "--device", "cuda", env=old, status=2).stderr


@gpu_models.needs_nvrtc
@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a driver")
def test_no_driver(ingot_cli):
    ingot.compile(small_models.dense(), "cuda").export_library("model.so")
    refusal = ingot_cli("run", "model.so", "--fill-mode", "ones", status=2).stderr
    assert "there is no CUDA driver" in refusal
    with pytest.raises(ingot.UserError, match="there is no CUDA driver"):
        ingot.tensor([1], "cuda")
