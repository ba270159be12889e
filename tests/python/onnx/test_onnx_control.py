"""Subgraphs, functions, sequences, and sizes that only the run tells."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ingot


def parse(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(header + text)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def ints(*values):
    return np.array(values, np.int64)


def assert_agrees(model, feeds):
    """One compile gives ONNX Runtime's results for all the feeds."""
    module = ingot.compile(model).jit()
    peer = onnxruntime.InferenceSession(model.SerializeToString())
    for given in feeds:
        feed = {name: np.asarray(value) for name, value in given.items()}
        for ours, theirs in zip(module.run(feed).values(), peer.run(None, feed), strict=True):
            assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, strict=True, err_msg=str(feed))


def test_arms_may_differ_in_size_and_capture_later_nodes():
    model = parse("""g (bool c, float[n,3] x) => (float[?,3] y) {
        z = If (c) <then_branch = a () => (float[?,3] r) { r = Concat <axis = 0> (x, e) },
                    else_branch = b () => (float[?,3] s) { s = Neg (e) }>
        e = Exp (x)
        y = Relu (z)
    }""")
    assert_agrees(model, [{"c": c, "x": floats(n, 3)} for c in (True, False) for n in (0, 1, 5)])


def test_an_arm_that_is_not_taken_checks_nothing():
    model = parse("""g (bool c, float[n] x, int64 i) => (float y) {
        y = If (c) <then_branch = a () => (float r) { [pick] r = Gather (x, i) },
                    else_branch = b () => (float s) { s = ReduceSum <keepdims = 0> (x) }>
    }""")
    function = ingot.compile(model)["main"]
    assert function(np.bool_(False), np.ones(2, np.float32), np.int64(9)) == 2
    with pytest.raises(ingot.UserError, match=r"node 'pick' \(Gather\): an index is out of range"):
        function(np.bool_(True), floats(2), np.int64(9))


def test_an_arm_that_fits_no_run_fails_only_when_taken():
    model = parse("""g (bool c, float[2,3] x) => (float[2,3] y) {
        y = If (c) <then_branch = a () => (float[2,3] r) { [square] r = MatMul (x, x) },
                    else_branch = b () => (float[2,3] s) { s = Neg (x) }>
    }""")
    function = ingot.compile(model)["main"]
    assert_array_equal(function(np.bool_(False), floats(2, 3)), -floats(2, 3))
    with pytest.raises(ingot.UserError, match=r"node 'square' \(MatMul\): can't multiply"):
        function(np.bool_(True), floats(2, 3))


def test_arms_of_two_ranks_ask_for_the_sizes_that_the_compile_left_out():
    model = parse("""g (float[2,n] x) => (float[] y) <int64[1] one = {1}> {
        n = Shape <start = 1> (x)
        c = Equal (n, one)
        y = If (c) <then_branch = a () => (float[2] r) { r = Squeeze (x, one) },
                    else_branch = b () => (float[2,n] s) { s = Identity (x) }>
    }""")
    function = ingot.compile(model)["main"]
    assert function(floats(2, 1)).shape == (2,)
    with pytest.raises(ingot.UserError, match="compile for these sizes with --input-shapes"):
        function(floats(2, 3))
    assert ingot.compile(model, input_shapes={"x": [2, 3]})["main"](floats(2, 3)).shape == (2, 3)


def test_a_loop_grows_what_it_carries_and_stops_early():
    model = parse("""g (int64 m, bool c, float[n] x) => (float[?] y, float[?] sums)
        <float limit = {40}> {
        y, sums = Loop (m, c, x) <body = b (int64 i, bool go, float[?] a)
                                      => (bool more, float[?] longer, float total) {
            positive = Abs (x)
            longer = Concat <axis = 0> (a, positive)
            total = ReduceSum <keepdims = 0> (longer)
            more = Less (total, limit)
        }>
    }""")
    limits = [(1, True), (3, True), (2**63 - 1, True), (0, True), (-1, True), (5, False)]
    assert_agrees(model, [{"m": m, "c": c, "x": floats(n)} for m, c in limits for n in (1, 7)])


def test_a_long_loop_stacks_its_rows():
    model = parse("""g (int64 m) => (int64[?] y) {
        y = Loop (m, "") <body = b (int64 i, bool go) => (bool more, int64 square) {
            more = Identity (go)
            square = Mul (i, i)
        }>
    }""")
    assert_array_equal(ingot.compile(model)["main"](np.int64(500_000)), np.arange(500_000) ** 2)


def test_stacked_rows_must_keep_their_shape():
    model = parse("""g (int64 m) => (int64[?,?] y) <int64 zero = {0}, int64 one = {1}> {
        [grow] y = Loop (m, "") <body = b (int64 i, bool go) => (bool more, int64[?] row) {
            more = Identity (go)
            row = Range (zero, i, one)
        }>
    }""")
    with pytest.raises(ingot.UserError, match=r"node 'grow' \(Loop\): .* same shape"):
        ingot.compile(model)["main"](np.int64(2))


def test_draws_differ_between_iterations_and_between_calls_of_a_function():
    model = parse("""g (int64 m) => (float[?,4] y, float[4] p, float[4] q) {
        y = Loop (m, "") <body = b (int64 i, bool go) => (bool more, float[4] row) {
            more = Identity (go)
            row = RandomUniform <shape = [4], seed = 1.0> ()
        }>
        p = local.noise ()
        q = local.noise ()
    }
    <domain: "local", opset_import: ["" : 21]>
    noise () => (r) { r = RandomUniform <shape = [4]> () }""")
    draws = np.concatenate([x.ravel() for x in ingot.compile(model)["main"](np.int64(3))])
    assert len(set(draws)) == 20


def test_a_scan_runs_along_any_axis_in_either_direction():
    model = parse("""g (float[2] s, float[2,n] x, float[n,2] w) => (float[2] last, float[2,n] y) {
        last, y = Scan (s, x, w) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [1, 0], scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[2] a, float[2] p, float[2] q) => (float[2] next, float[2] out) {
                product = Mul (a, p)
                next = Add (product, q)
                out = Tanh (next)
            }>
    }""")
    assert_agrees(model, [{"s": floats(2), "x": floats(2, n), "w": floats(n, 2)} for n in (1, 6)])


def test_the_first_scan_has_a_length_for_each_row():
    model = parse(
        """g (int64[2] lengths, float[2,1] s, float[2,3,1] x) => (float[2,1] last, float[2,3,1] y) {
        last, y = Scan (lengths, s, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[1] a, float[1] p) => (float[1] next, float[1] out) {
                next = Add (a, p)
                out = Neg (next)
            }>
        }""",
        opset=8,
    )
    assert_agrees(model, [{"lengths": ints(3, 2), "s": floats(2, 1), "x": floats(2, 3, 1)}])


def test_functions_nest_and_pass_attributes_on():
    model = parse("""g (float[n] x) => (float[n] y, float[n] z) {
        y = local.outer <slope = 0.5> (x)
        z = local.outer (x, x)
    }
    <domain: "local", opset_import: ["" : 21, "local" : 1]>
    outer <slope: float = 0.25> (x, low) => (y) {
        t = local.inner <a: float = @slope> (x)
        y = local.inner (t)
    }
    <domain: "local", opset_import: ["" : 21]>
    inner <a> (x) => (y) { y = LeakyRelu <alpha: float = @a> (x) }""")
    y, z = ingot.compile(model)["main"](np.array([-100, 1], np.float32))
    assert_allclose([y, z], [[-0.5, 1], [-0.25, 1]], rtol=1e-6)


def chain_of_functions(depth, body):
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    levels = "".join(f"{header} f{i} (x) => (y) {{ {body(i)} }}" for i in range(depth))
    last = f"{header} f{depth} (x) => (y) {{ y = Neg (x) }}"
    return parse("g (float[1] x) => (float[1] y) { y = local.f0 (x) }" + levels + last)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda i: "y = local.f0 (x)", "functions call themselves"),
        (lambda i: f"t = local.f{i + 1} (x) y = local.f{i + 1} (t)", "limit of 1000000 nodes"),
        (lambda i: "y = Unheard (x)", "Unheard: 1 node"),
    ],
)
def test_bad_functions_are_refused(body, cause):
    with pytest.raises(ingot.UserError, match=cause):
        ingot.compile(chain_of_functions(60, body))


def test_sequences_inside_a_model():
    model = parse("""g (float[5,n] x, int64 i) => (float[?,n] y, float[n] row, int64 count)
        <int64 two = {2}, int64 last = {-1}> {
        parts = SplitToSequence (x, two)
        tail = SequenceAt (parts, last)
        fewer = SequenceErase (parts, two)
        turned = SequenceInsert (fewer, tail, last)
        y = ConcatFromSequence <axis = 0> (turned)
        rows = SplitToSequence <keepdims = 0> (x)
        row = SequenceAt (rows, i)
        count = SequenceLength (parts)
    }""")
    assert_agrees(model, [{"x": floats(5, 3), "i": i} for i in (0, 3, -2)])


@pytest.mark.parametrize(
    ("signature", "node", "operands"),
    [
        ("int64[3] a", "Reshape (x, a)", [[(4, 3, 2)], [(0, -1, 3)], [(-1, 0, 1)], [(1, 1, 24)]]),
        ("int64[3] a", "Expand (x, a)", [[(1, 1, 1)], [(5, 4, 6)], [(2, 1, 6)]]),
        ("int64[2] a", "Tile (x, a)", [[(1, 1)], [(2, 3)], [(0, 2)]]),
        ("int64[4] a", "Pad (x, a)", [[(0, 0, 0, 0)], [(1, -2, 3, 1)], [(-1, 2, -1, -3)]]),
        (
            "int64[2] a, int64[2] b",
            "Slice (x, a, b)",
            [[(0, 1), (2**63 - 1, -1)], [(-3, -99), (3, 2)], [(3, 0), (1, 6)]],
        ),
        ("int64 a, int64 b, int64 c", "Range (a, b, c)", [[0, 7, 2], [5, -4, -3], [3, 3, 1]]),
    ],
)
def test_one_compile_serves_any_operands(signature, node, operands):
    result = "int64" if node.startswith("Range") else "float"
    model = parse(f"g (float[n,6] x, {signature}) => ({result}[] y) {{ y = {node} }}")
    assert_agrees(
        model, [{"x": floats(4, 6), **dict(zip("abc", x, strict=False))} for x in operands]
    )


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((5, 5), "can't reshape"),
        ((-2, -12), "must be from 0 to"),
        ((2**40, 1), "must be from 0 to"),
        ((2**30, 2**30), r"more than 2\^40 elements"),
    ],
)
def test_a_bad_size_from_data_names_its_node(shape, cause):
    model = parse("g (float[24] x, int64[2] a) => (float[] y) { [fold] y = Reshape (x, a) }")
    with pytest.raises(ingot.UserError, match=rf"node 'fold' \(Reshape\): .*{cause}"):
        ingot.compile(model)["main"](floats(24), ints(*shape))


def test_named_sizes_broadcast_when_they_are_one():
    model = parse("g (float[a,b] x, float[c,d] w) => (float[?,?] y) { y = Sub (x, w) }")
    pairs = [((3, 19), (3, 19)), ((1, 19), (3, 1)), ((3, 1), (1, 19)), ((1, 1), (1, 1))]
    assert_agrees(model, [{"x": floats(*x), "w": floats(*w)} for x, w in pairs])
    with pytest.raises(ingot.UserError, match="don't broadcast"):
        ingot.compile(model)["main"](floats(2, 3), floats(2, 4))


def test_a_chain_of_slices_keeps_its_sizes_small():
    links = "".join(f"x{i + 1} = Slice (x{i}, from, to)\n" for i in range(30))
    model = parse(f"""g (float[n] x0) => (float[?] x30)
        <int64[1] from = {{-70}}, int64[1] to = {{-1}}> {{ {links} }}""")
    assert_agrees(model, [{"x0": floats(n)} for n in (3, 50, 200)])


def test_a_pooling_window_in_the_padding_has_no_index():
    model = parse("""g (float[1,1,1] x) => (float[1,1,1] y, int64[1,1,1] i) {
        y, i = MaxPool <kernel_shape = [2], dilations = [2], pads = [1, 1]> (x)
    }""")
    assert ingot.compile(model)["main"](floats(1, 1, 1))[1].item() == -1
