"""Small models that between them take every schedule for GPUs."""

import ctypes.util
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import small_models

needs_nvrtc = pytest.mark.skipif(
    not ctypes.util.find_library("nvrtc")
    and not Path("/usr/local/cuda/lib64/libnvrtc.so").exists(),
    reason="the CUDA toolkit is not installed",
)

# By the schedule that each takes.
GRAPHS = {
    "map": "(float[n,5] x, int64[3] i) => (float[3,5] y) { z = Gather(x, i) y = Tanh(z) }",
    "window": """(float[1,3,n,7] x) => (float[1,3,?,?] y) {
        y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x) }""",
    "block reduction": "(float[n,3] x) => (int64[1,3] y) { y = ArgMax<axis=0>(x) }",
    "rows": """(float[3,70] x, float[2,n] z) => (float[3,70] y, float[2,n] w) {
        y = Softmax(x) w = LogSoftmax(z) }""",
    "matmul": """(float[1,3,n,2] x, float[35,3,3,3] w) => (float[1,35,n,2] y) {
        y = Conv<pads=[1,1,1,1]>(x, w) }""",
    "matmul f16": """(float16[n,712] x, float16[9,712] w, float16[n,35] a, float16[35,9] b)
            => (float16[n,9] y, float16[n,9] z) { y = Gemm<transB=1>(x, w) z = MatMul(a, b) }""",
    "matmul bf16": """(bfloat16[n,16] x, bfloat16[n,72] w) => (bfloat16[16,72] y) {
        y = Gemm<transA=1>(x, w) }""",
    "matmul int8": """(int8[n,144] x, int8[144,9] w) => (int32[n,9] y) {
        y = MatMulInteger(x, w) }""",
    "attention f16": """(float16[n,24] q, float16[70,24] k, float16[70,72] v) => (float16[n,72] y) {
        t = Transpose(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v) }""",
    "attention": """(float[n,12] q, float[12,n] k, float[n,20] v, float[2,n,12] heads,
            float[n,n] any) => (float[n,20] y, float[2,n,20] causal)
            <float hidden = {-3e38}> {
        s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)
        all = Equal(any, any) seen = Trilu<upper=0>(all)
        t = MatMul(heads, k) masked = Where(seen, t, hidden) w = Softmax(masked)
        causal = MatMul(w, v) }""",
    "scan": "(float[4,n] x) => (float[4,n] y) <int64 axis = {0}> { y = CumSum(x, axis) }",
    "block scan": "(float[2,n] x) => (float[2,n] y) <int64 axis = {1}> { y = CumSum(x, axis) }",
    "block sort": """(float[2,n] x) => (float[2,9] y, int64[2,9] i) <int64[1] k = {9}> {
        y, i = TopK(x, k) }""",
    "merge": """(float[n] x) => (float[?] y, int64[?] i, float[?] sums)
            <int64[1] k = {700}, int64[1] copies = {60}, int64 axis = {0}> {
        long = Tile(x, copies) y, i = TopK(long, k) sums = CumSum(long, axis) }""",
    "sorted scatter": """(float[n] x, int64[n] i, float[n] u) => (float[n] y, float[n] z) {
        y = ScatterElements<reduction="add">(x, i, u) z = ScatterElements(x, i, u) }""",
    "scatter": """(float[n,5] x, int64[6,5] i, float[6,5] u) => (float[n,5] y) {
        y = ScatterElements<reduction="add">(x, i, u) }""",
}


def model_for(schedule):
    return small_models.parse(f"g {GRAPHS[schedule]}")


def kind_of(schedule):
    """Without the size of its tiles."""
    return re.sub(r" \d+x\d+", "", schedule)


def tolerance_for(schedule):
    """Attention on tensor cores rounds its weights to float16, as the model does its result."""
    return {"rtol": 1e-5, "atol": 1e-3 if schedule == "attention f16" else 1e-6}


def inputs_for(model, n=37):
    """Quarters, whose sums and products are exact in any of the types; and indices that repeat."""
    random = np.random.default_rng(n)
    inputs = {}
    for x in model.graph.input:
        shape = [size.dim_value or n for size in x.type.tensor_type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type)
        numbers = random.integers(-3, 4, shape)
        inputs[x.name] = (numbers if dtype.kind == "i" else numbers / 4).astype(dtype)
    return inputs


def spills(folder, level):
    """The bytes that ptxas spilled, by kernel, from a folder that a compile dumped to."""
    log = (folder / f"ptxas-sm_{level}.txt").read_text()
    found = re.findall(r"properties for (k\d+)\s[^\n]*?(\d+) bytes spill stores", log)
    return {name: int(count) for name, count in found}
