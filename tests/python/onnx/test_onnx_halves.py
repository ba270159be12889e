"""float16 and bfloat16 stay float32 between nodes, and round where their type is asked for."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper

import ingot

H = np.float16
X = H([300, 2])
INFINITE = [np.inf, 2]


def parse(text, **weights):
    opsets = '["" : 24, "local" : 1, "com.microsoft" : 1]'
    model = onnx.parser.parse_model(f"<ir_version: 11, opset_import: {opsets}> g {text}")
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def run(text, **inputs):
    return list(ingot.compile(parse(text)).jit().run(inputs).values())


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("q = Identity(p)", X),
        ("q = Where(both, p, x)", X),
        ("c = Concat<axis = 0>(p, x) q, r = Split<num_outputs = 2>(c)", X),
        ("q = local.Same(p)", X),
        ("q = Cast<to = 10>(p)", X),
        ("w = Cast<to = 1>(p) q = CastLike(w, p)", INFINITE),
        ("w = Cast<to = 1>(p) q = Cast<to = 10>(w)", INFINITE),
        ("b = BitCast<to = 4>(p) q = BitCast<to = 10>(b)", INFINITE),
    ],
)
def test_only_a_conversion_rounds_between_nodes(nodes, expected):
    (y,) = run(
        f"""(float16[2] x) => (float16[2] y) <bool[2] both = {{1, 1}}> {{
            p = Mul(x, x) {nodes} y = Div(q, x) }}
        <domain: "local", opset_import: ["" : 24]> Same (a) => (b) {{ b = Abs(a) }}""",
        x=X,
    )
    assert_array_equal(y, H(expected), strict=True)


def test_an_output_is_rounded_but_not_for_later_nodes():
    p, y, wide = run(
        """(float16[2] x) => (float16[2] p, float16[2] y, float[2] wide) {
            p = Mul(x, x) y = Div(p, x) wide = Cast<to = 1>(p) }""",
        x=X,
    )
    assert (p.tolist(), y.tolist(), wide.tolist()) == ([np.inf, 4], [300, 2], [90000, 4])


def test_bfloat16_keeps_its_low_bits():
    x = np.array([256, 1], ml_dtypes.bfloat16)
    text = "(bfloat16[2] x, bfloat16 k) => (bfloat16[2] y) { s = Add(x, k) y = Sub(s, x) }"
    assert run(text, x=x, k=x[1:].reshape(()))[0].tolist() == [1, 1]


def test_subgraphs_see_float32():
    y, z = run(
        """(float16[2] x, bool c, int64 n) => (float16[2] y, float16[2] z) {
            p = Mul(x, x)
            y = If(c) <then_branch = a () => (float16[2] r) { r = Div(p, x) },
                       else_branch = b () => (float16[2] s) { s = Identity(x) }>
            z = Loop(n, c, y) <body = l (int64 i, bool go, float16[2] t)
                                      => (bool on, float16[2] u) {
                on = Identity(go) big = Mul(t, p) u = Div(big, p) }>
        }""",
        x=X,
        c=np.array(True),
        n=np.array(3),
    )
    assert_array_equal([y, z], [X, X], strict=True)


def test_results_of_mixed_types_keep_their_own():
    outputs = run(
        """(float16[2] x, float[2] f, float16 k, int8[2] i)
            => (float16[] a, float[] b, float16[] c, float[] mean,
                float[] d, float16[] e, float[] g) {
            a = Pow(x, f)
            b = Pow(f, x)
            c, mean = LayerNormalization(x, x)
            d = RMSNormalization(x, f)
            e = DequantizeLinear(i, k)
            g = DequantizeLinear<output_dtype = 1>(i, k)
        }""",
        x=H([2, 4]),
        f=np.float32([2, 1]),
        k=np.array(0.5, H),
        i=np.int8([1, 4]),
    )
    expected = [[4, 4], [4, 1], [-2, 4], [3], [4 / 10**0.5] * 2, [0.5, 2], [0.5, 2]]
    for got, want in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4)


@pytest.fixture
def steps(ingot_cli, tmp_path):
    def inspect(model):
        onnx.save(model, tmp_path / "m.onnx")
        described = ingot_cli("inspect", tmp_path / "m.onnx", "--json", "--target=x86-64-v3")
        return json.loads(described.stdout)["functions"][0]["steps"]

    return inspect


def test_convolutions_get_the_rewrites_of_float32(steps):
    def schedules(name, dtype):
        text = f"""({name}[1,32,56,56] x) => ({name}[] y) {{
            a = Conv(x, w) b = Relu(a) c = Conv(b, w) y = MaxPool<kernel_shape = [2, 2]>(c) }}"""
        w = np.random.default_rng(0).normal(size=(32, 32, 3, 3)).astype(dtype)
        return [x["schedule"] for x in steps(parse(text, w=w))]

    half, single = schedules("float16", H), schedules("float", np.float32)
    # One step more may widen the input.
    assert half[-len(single) :] == single
    assert len(half) <= len(single) + 1


JOINED = "a = Concat<axis = 2>(k, new) keys = Identity(a) values = Concat<axis = 2>(v, new)"
LARGE = {
    "table": "g = Gather<axis = 2>(k, n) y = Exp(g) keys = Identity(k) values = Identity(v)",
    "joined": f"{JOINED} y = Attention(q, a, values)",
    "written out": f"""{JOINED} t = Transpose<perm = [0, 1, 3, 2]>(a)
        s = MatMul(x, t) w = Softmax(s) y = MatMul(w, values)""",
    "static": """keys = TensorScatter(k, new, n) values = TensorScatter(v, new, n)
        y = Attention(q, keys, values, , , , n)""",
    "past": "y, keys, values = Attention(q, new, new, , k, v)",
    "group query": """m = Cast<to = 6>(n) flat = Constant<value_ints = [1, 1, -1]>()
        a = Reshape(q, flat) b = Reshape(new, flat) total = Constant<value = int32 {999}>()
        y, keys, values = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2>(a, b, b, k, v, m, total)""",
}


@pytest.mark.parametrize("case", LARGE)
def test_tables_and_caches_are_not_stored_wide(case, steps):
    text = f"""(float16[1,4,1,16] q, float16[1,2,1,16] x, float16[1,2,999,16] k,
                float16[1,2,999,16] v, int64[1] n)
        => (float16[] y, float16[] keys, float16[] values) {{ new = Exp(x) {LARGE[case]} }}"""
    results = [x["result"] for x in steps(parse(text))]
    wide = [json.loads(x.removeprefix("f32")) for x in results if x.startswith("f32")]
    assert all(np.prod(shape) < 999 * 16 for shape in wide), results
