"""CUDA without a GPU: the toolkit compiles the kernels, and a fake driver runs their source."""

import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import gpu_models
import ingot
import small_models
from bench import models
from onnx_cases import assert_outputs

pytestmark = [gpu_models.needs_nvrtc, pytest.mark.usefixtures("in_tmp_path")]

FAKE = Path(__file__).with_name("fake_cuda")
PARTS = 4


def assert_no_spills(ingot_cli, model, *flags):
    """Compiles for sm_80 and sm_90."""
    described = ingot_cli(
        "inspect", model, "--target", "cuda", "--dump-to", "dump", "--json", *flags
    )
    steps = json.loads(described.stdout)["functions"][0]["steps"]
    products = {x["kernel"] for x in steps if x["schedule"].startswith(("matmul", "attention"))}
    for level in (80, 90):
        spills = gpu_models.spills(Path("dump"), level)
        assert not any(spills[name] for name in products), model
    return products


@pytest.mark.parametrize("part", range(PARTS))
def test_the_small_graphs_compile(test_data, part, ingot_cli):
    for model in sorted(test_data.glob("onnx-cases/*/model.onnx"))[part::PARTS]:
        try:
            assert_no_spills(ingot_cli, model)
        except AssertionError as error:
            if "--constant" not in str(error) and "--input-shapes" not in str(error):
                raise
            # It needs its inputs to know its axes, so only `run` compiles it.
            flags = ["--inputs", model.with_name("inputs.npz"), "--target", "cuda"]
            result = subprocess.run(
                [Path(sys.executable).with_name("ingot"), "run", model, *flags],
                capture_output=True,
                text=True,
                check=False,
            )
            assert result.returncode == 0 or "CUDA driver" in result.stderr, result.stderr


@pytest.mark.parametrize("dtype", ["float", "float16", "bfloat16"])
def test_the_largest_tiles_spill_nothing(ingot_cli, dtype):
    model = small_models.parse(f"""g ({dtype}[n,64,56,56] x, {dtype}[256,64,3,3] w,
            {dtype}[12,n,128] q, {dtype}[12,128,n] k)
            => ({dtype}[n,256,56,56] y, {dtype}[12,n,128] z) {{
        y = Conv<pads=[1,1,1,1]>(x, w) s = MatMul(q, k) p = Softmax(s) z = MatMul(p, q) }}""")
    Path("model.onnx").write_bytes(model.SerializeToString())
    assert len(assert_no_spills(ingot_cli, "model.onnx")) >= 2


@pytest.mark.parametrize("name", ["minilm", pytest.param("resnet18", marks=pytest.mark.full)])
def test_large_models_compile_without_spills(ingot_cli, name):
    assert assert_no_spills(ingot_cli, models.fetch(name))


class FakeGpu:
    def __init__(self, driver_folder):
        self.environment = os.environ | {
            "LD_LIBRARY_PATH": f"{driver_folder}:{os.environ.get('LD_LIBRARY_PATH', '')}",
            "FAKE_CUDA_LOG": "log",
            "FAKE_CUDA_KERNELS": "./kernels.so",
        }

    def compile(self, model, target="sm_90"):
        ingot.compile(model, target, dump_to="dump").export_library("model.so")
        source = Path("dump/kernels.cu").read_text()
        source = re.sub(
            r"asm volatile\(.*?\]\)\);", "emulate_mma(#type, c, a, b);", source, flags=re.S
        )
        source = re.sub(r"typedef (signed char|short|int|long long) .*", "", source)
        source = re.sub(r"(typedef unsigned )long long", r"\1long", source)
        for name in re.findall(r" (k\d+)\(", source):
            source += f'extern "C" const Kernel launch_{name} = launcher<{name}>({name});\n'
        flags = ["-std=c++20", "-shared", "-fPIC", "-w", "-include", FAKE / "kernels.hpp"]
        subprocess.run(
            ["g++", *flags, "-x", "c++", "-", "-o", "kernels.so"],
            input=source,
            text=True,
            check=True,
        )

    def run(self, script, **settings):
        """`calls()` gives what the driver was asked since the last time."""
        start = """
            import numpy as np, ingot, pathlib, pytest
            def calls(log=pathlib.Path("log")):
                lines = log.read_text().splitlines()
                log.write_text("")
                return lines
        """
        environment = self.environment | {f"FAKE_CUDA_{k}": str(v) for k, v in settings.items()}
        text = textwrap.dedent(start) + textwrap.dedent(script)
        subprocess.run([sys.executable, "-c", text], env=environment, check=True)


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    flags = ["-shared", "-fPIC", "-o", folder / "libcuda.so.1"]
    subprocess.run(["gcc", FAKE / "driver.c", *flags], check=True)
    return FakeGpu(folder)


@pytest.mark.parametrize(
    ("schedule", "target"),
    [*((name, "sm_90") for name in gpu_models.GRAPHS), ("matmul 32x32", "sm_90+tf32")],
)
def test_the_source_computes_the_model(gpu, schedule, target):
    model = gpu_models.model_for(schedule)
    gpu.compile(model, target)
    inputs = gpu_models.inputs_for(model)
    np.save("inputs.npy", inputs)
    gpu.run("""
        inputs = np.load("inputs.npy", allow_pickle=True).item()
        np.save("outputs.npy", ingot.load_module("model.so").run(inputs))
    """)
    outputs = np.load("outputs.npy", allow_pickle=True).item()
    assert_outputs(outputs, ingot.compile(model).jit().run(inputs), rtol=1e-5, atol=1e-6)


def test_a_steady_call_is_one_graph_launch_on_the_callers_stream(gpu):
    gpu.compile(small_models.chain(3))
    gpu.run("""
        main = ingot.load_module("model.so")["main"]
        assert sum(x.startswith("upload") for x in calls()) == 1, "the weights"
        x, other = (ingot.tensor(np.full((7, 1), i, "f"), "cuda") for i in (1, 2))
        with ingot.cuda_stream(77):
            main(x)
            assert "instantiate 3" in calls()
            y = main(x)
            assert (made := calls()) == ["graph 77"], made
            assert (y.device, y.shape, y.dtype) == ("cuda", (7, 4), np.float32)
            del y
            y = main(other)
            assert (made := calls()) == ["update 0", "graph 77"], made
        y.__dlpack__(stream=77)
        assert calls() == []
        y.__dlpack__(stream=5)
        assert calls() == ["wait 77"]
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
        names = [x.split()[0] for x in calls()]
        assert names.count("allocate") == names.count("free")
    """,
        MEMORY=1_000_000,
    )


def test_a_tensor_on_the_wrong_device(gpu):
    ingot.compile(small_models.dense()).export_library("for_cpu.so")
    gpu.compile(small_models.dense())
    gpu.run("""
        import ctypes
        x = ingot.tensor(np.ones((1, 3), "f"), "cuda")
        with pytest.raises(ingot.UserError, match="input 'x'.*copy it to the CPU"):
            ingot.load_module("for_cpu.so")["main"](x)

        class OnSecondGpu:
            __dlpack_device__ = lambda self: (2, 1)
            def __dlpack__(self, stream):
                capsule = x.__dlpack__()
                pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
                tensor = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
                ctypes.c_int32.from_address(tensor + 12).value = 1
                return capsule

        with pytest.raises(ingot.UserError, match="input 'x' is on CUDA device 1"):
            ingot.load_module("model.so")["main"](OnSecondGpu())
    """)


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


def test_the_best_device_is_picked(gpu, ingot_cli):
    gpu.compile(small_models.dense())
    Path("dense.onnx").write_bytes(small_models.dense().SerializeToString())
    listed = json.loads(ingot_cli("devices", "--json", env=gpu.environment).stdout)
    assert [(x["name"], x["target"]) for x in listed if x["auto"]] == [("Fake 0", "sm_90")]
    command = ["run", "dense.onnx", "--input", "1x3xf32=1", "--expected-output", "1x4xf32=0 0 3 6"]
    ingot_cli(*command, "--device", "auto", env=gpu.environment)
    assert "graph 0" in Path("log").read_text()
    gpu.run("assert (ingot.nn.Platform().device, ingot.device_count('gpu')) == ('cuda', 1)")
    old = gpu.environment | {"FAKE_CUDA_LEVEL": "75"}
    ingot_cli(*command, "--device", "auto", env=old)
    assert "needs sm_80" in ingot_cli(*command, "--device", "cuda", env=old, status=2).stderr


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a driver")
def test_no_driver(ingot_cli):
    ingot.compile(small_models.dense(), "cuda").export_library("model.so")
    refusal = ingot_cli("run", "model.so", "--fill-mode", "ones", status=2).stderr
    assert "there is no CUDA driver" in refusal
