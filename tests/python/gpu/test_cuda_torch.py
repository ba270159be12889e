"""`torch.compile` on the emulated device, where PyTorch can keep tensors but compute nothing.

Each test runs this file as a program, since the stand-ins must be loaded before PyTorch is.
"""

import copy
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import ingot.torch
import small_models

TOLERANCES = {torch.float32: 1e-5, torch.float16: 5e-3}


def compiled(function):
    torch._dynamo.reset()
    return torch.compile(function, backend="ingot", fullgraph=True, options={"dump_to": "dump"})


def assert_near(actual, exact):
    assert (actual.cpu() - exact).norm() <= TOLERANCES[actual.dtype] * exact.norm()


def operands_of_tensor_cores():
    return re.findall(r"^ +MULTIPLY\((\w+)", Path("dump/kernels.cu").read_text(), re.M)


def follows_the_device_and_the_stream():
    x, stream = torch.randn(5, 3), torch.cuda.Stream(1)
    there = x.cuda(1)
    with torch.cuda.stream(stream):
        torch.cuda.set_device(0)
        y = compiled(lambda x: x.relu() @ x.T)(there)
    assert y.device == there.device
    assert_near(y, x.relu() @ x.T)
    made = [x for x in Path("log").read_text().splitlines() if x.startswith(("load", "graph"))]
    assert made == ["load 1", f"graph {stream.cuda_stream}"]


def lends_its_tensors_and_streams_to_a_model():
    main = ingot.compile(small_models.dense(), "cuda")["main"]
    x, stream = torch.ones(1, 3).cuda(1), torch.cuda.Stream(1)
    assert ingot.tensor(x, x.device).numpy().tolist() == [[1, 1, 1]]
    assert torch.from_dlpack(main(x)).cpu().tolist() == [[0, 0, 3, 6]]
    assert torch.cuda.current_device() == 0
    with ingot.cuda_stream(stream):
        main(ingot.tensor(np.ones((1, 3), "f"), x.device))
    assert f"graph {stream.cuda_stream}" in Path("log").read_text()


def trains_convolutions_on_tensor_cores():
    layers = [torch.nn.Conv2d(8, 32, 3, padding=1, bias=False), torch.nn.BatchNorm2d(32)]
    model = torch.nn.Sequential(*layers, torch.nn.Tanh(), torch.nn.Conv2d(32, 16, 3, 2))
    x, direction = torch.randn(4, 8, 9, 9), torch.randn(4, 16, 4, 4)
    exact = copy.deepcopy(model)
    y = compiled(model.half().cuda())(x.half().cuda())
    assert operands_of_tensor_cores() == ["f16"] * 2
    y.backward(direction.half().cuda())
    assert set(operands_of_tensor_cores()) == {"f16"}
    exact(x).backward(direction)
    for ours, theirs in zip(model.parameters(), exact.parameters(), strict=True):
        assert_near(ours.grad, theirs.grad)


def compiles_attention_whichever_kernel_pytorch_picks():
    mask = {"attn_mask": torch.rand(2, 1, 24, 40) > 0.3}
    for backend, dtype, keys, options in [
        (SDPBackend.FLASH_ATTENTION, torch.float16, (2, 2, 24), {"is_causal": True}),
        (SDPBackend.FLASH_ATTENTION, torch.float16, (2, 1, 40), {"enable_gqa": True}),
        (SDPBackend.CUDNN_ATTENTION, torch.float16, (2, 2, 40), mask),
        (SDPBackend.EFFICIENT_ATTENTION, torch.float32, (2, 2, 40), mask | {"scale": 0.3}),
        (SDPBackend.EFFICIENT_ATTENTION, torch.float16, (2, 2, 40), {"is_causal": True}),
    ]:
        operands = [torch.randn(*shape, 32) for shape in [(2, 2, 24), keys, keys]]
        there = {name: x.cuda() if name == "attn_mask" else x for name, x in options.items()}
        attend = compiled(scaled_dot_product_attention)
        with sdpa_kernel(backend):
            y = attend(*(x.to(dtype).cuda() for x in operands), **there)
        assert_near(y, scaled_dot_product_attention(*operands, **options))
        assert set(operands_of_tensor_cores()) == ({"f16"} if dtype == torch.float16 else set())


@pytest.mark.parametrize(
    "check",
    [
        follows_the_device_and_the_stream,
        lends_its_tensors_and_streams_to_a_model,
        trains_convolutions_on_tensor_cores,
        compiles_attention_whichever_kernel_pytorch_picks,
    ],
)
def test_torch_compile(gpu, check, in_tmp_path):
    runtime = gpu.folder / "runtime.so"
    if not runtime.exists() or not str(torch.version.cuda).startswith("13."):
        pytest.skip("it needs the headers of CUDA 13, and a PyTorch that was built for that")
    stand_ins = {"LD_PRELOAD": f"{runtime}:{gpu.folder}/nvrtc/libnvrtc.so.13"}
    command = [sys.executable, __file__, check.__name__]
    subprocess.run(command, env=gpu.environment(DEVICES=2) | stand_ins, check=True)


if __name__ == "__main__":
    torch.manual_seed(0)
    globals()[sys.argv[1]]()
    assert ingot.torch.fallbacks() == []
