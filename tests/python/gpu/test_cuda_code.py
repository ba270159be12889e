"""What NVRTC makes of the kernels, which takes no GPU."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import gpu_models
import small_models
from bench import models

pytestmark = [gpu_models.needs_nvrtc, pytest.mark.usefixtures("in_tmp_path")]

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


@pytest.mark.parametrize("schedule", gpu_models.GRAPHS)
def test_each_schedule_compiles(ingot_cli, schedule):
    Path("model.onnx").write_bytes(gpu_models.model_for(schedule).SerializeToString())
    assert_no_spills(ingot_cli, "model.onnx")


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


@pytest.mark.parametrize(("rows", "schedule"), [(1, "grouped int4 to float"), (64, "matmul f16")])
def test_halves_take_weights_of_four_bits(ingot_cli, rows, schedule):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        g (float16[{rows},64] x) => (float16[{rows},64] y) {{
            y = com.microsoft.MatMulNBits<K=64, N=64, bits=4, block_size=32>(x, w, s) }}""")
    weights = {"w": np.full((64, 2, 16), 7, np.uint8), "s": np.ones((64, 2), np.float16)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    onnx.save(model, "model.onnx")
    described = json.loads(ingot_cli("inspect", "model.onnx", "--target", "cuda", "--json").stdout)
    assert gpu_models.kind_of(described["functions"][0]["steps"][-1]["schedule"]) == schedule


def main_loop(level, kernel):
    """The PTX of the basic blocks that can run between one of a kernel's products and the next."""
    text = Path(f"dump/kernels-sm_{level}.ptx").read_text()
    body = text.split(f".entry {kernel}(")[1].split(".entry ")[0]
    blocks = re.split(r"\n(?=\$\w+:)", re.sub(r"(bra\S*\s+\$\w+;)", r"\1\n$next:", body))
    labels = {block.split(":")[0]: i for i, block in enumerate(blocks)}

    def reached_from(start):
        found, pending = set(), [start]
        while pending:
            block = blocks[i := pending.pop()]
            successors = {labels[x] for x in re.findall(r"bra\S*\s+(\$\w+);", block)}
            if not re.search(r"\bbra\.uni|\bret;", block):
                successors.add(i + 1)
            pending += successors - found
            found |= successors
        return found

    product = next(i for i, block in enumerate(blocks) if "mma" in block)
    return "\n".join(blocks[i] for i in reached_from(product) if product in reached_from(i))


def resident_warps(level, kernel):
    """By the limits of an A100 and an H100, which also keep 1 KB for each block."""
    log = Path(f"dump/ptxas-sm_{level}.txt").read_text()
    registers = int(re.search(rf"properties for {kernel}\s.*?Used (\d+) reg", log, re.S)[1])
    source = Path("dump/kernels.cu").read_text()
    threads, body = re.search(rf"\((\d+), \d+\) {kernel}\((.*?)\n}}", source, re.S).groups()
    tiles = re.findall(r"SHARED\(uint16_t, \w+, (\d+), (\d+)\)", body)
    shared = max(2 * int(count) + int(offset) for count, offset in tiles)
    warps = int(threads) // 32
    by_memory = ({80: 164, 90: 228}[level] << 10) // (shared + 1024)
    return warps * min(by_memory, 65536 // (warps * 32 * (-(-registers // 8) * 8)))


MAIN_LOOPS = {
    "matmul": """(float16[4096,1024] x, float16[1024,3072] w) => (float16[4096,3072] y) {
        y = MatMul(x, w) }""",
    "convolution": """(float16[32,128,28,28] x, float16[128,128,3,3] w)
        => (float16[32,128,28,28] y) { y = Conv<pads=[1,1,1,1]>(x, w) }""",
    **{
        f"attention by {size}": f"""(float16[4,12,n,{size}] q, float16[4,12,n,{size}] k,
                float16[4,12,n,{size}] v) => (float16[4,12,n,{size}] y) {{
            t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v) }}"""
        for size in (64, 128)
    },
}


@pytest.mark.parametrize("name", MAIN_LOOPS)
def test_main_loops_feed_the_tensor_cores_in_whole_chunks(ingot_cli, name):
    Path("model.onnx").write_bytes(small_models.parse(f"g {MAIN_LOOPS[name]}").SerializeToString())
    (kernel,) = assert_no_spills(ingot_cli, "model.onnx")
    for level in (80, 90):
        loop = main_loop(level, kernel)
        assert set(re.findall(r"cp\.async\.\w+\.shared\.global \S+ \S+ (\d+)", loop)) == {"16"}
        assert not re.search(r"\bld\.(?!param)", loop)
        # On sm_90, the tensor cores read shared memory themselves.
        wanted = ["ldmatrix", "mma.sync"] if level == 80 else ["wgmma.mma_async"]
        assert all(x in loop for x in wanted)
        assert resident_warps(level, kernel) >= 8
    assert "serialized" not in Path("dump/ptxas-sm_90.txt").read_text()
