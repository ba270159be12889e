"""linalg's operations, against NumPy."""

import itertools
import re

import numpy as np
import pytest
from linalg_text import RANDOM, check, check_generic, floats, function, generic
from numpy.lib.stride_tricks import sliding_window_view

import ingot

sizes = pytest.mark.parametrize("dynamic", [False, True])
BINARY = "ins(%a, %b : $A, $B) outs(%c : $C) -> $C"
MULTIPLY_ADD = (
    "%p = arith.mulf %x0, %x1 : f32\n%s = arith.addf %o0, %p : f32\nlinalg.yield %s : f32"
)
TRANSPOSED = ", ".join(f"affine_map<(m, n, k) -> ({x})>" for x in ("k, m", "n, k", "m, n"))


@pytest.mark.parametrize(
    ("name", "letters", "dynamic"),
    [
        ("matmul", "mk,kn->mn", False),
        ("matmul", "mk,kn->mn", True),
        (f"matmul indexing_maps = [{TRANSPOSED}]", "km,nk->mn", False),
        (f"contract indexing_maps = [{TRANSPOSED}]", "km,nk->mn", True),
        ("batch_matmul", "bmk,bkn->bmn", True),
        ("batch_reduce_matmul", "bmk,bkn->mn", False),
        ("batch_vecmat", "bk,bkn->bn", False),
        ("matvec", "mk,k->m", False),
        ("dot", "k,k->", True),
        ("mmt4d", "mkil,nkjl->mnij", False),
    ],
)
def test_products(name, letters, dynamic):
    extents = dict(zip("bmnkijl", [2, 3, 5, 7, 4, 2, 3], strict=True))
    a, b, c = (floats(*(extents[x] for x in axes)) for axes in re.split(",|->", letters))
    check(f"%r0 = linalg.{name} {BINARY}", [a, b, c], [c + np.einsum(letters, a, b)], dynamic)


def test_integers_are_widened_before_they_are_multiplied():
    a, b = RANDOM.integers(-128, 128, (2, 4, 4), np.int8)
    c = np.ones((4, 4), np.int32)
    body = f"""%r0 = linalg.matmul {BINARY}
        %r1 = linalg.matmul {{cast = #linalg.type_fn<cast_unsigned>}} {BINARY}
        %y = arith.constant 3 : i32
        %z = arith.constant -7 : i32
        %r2 = linalg.quantized_matmul ins(%a, %b, %y, %z : $A, $B, i32, i32) outs(%c : $C) -> $C"""
    x, y = np.int32(a), np.int32(b)
    check(body, [a, b, c], [c + x @ y, c + (x & 255) @ (y & 255), c + (x - 3) @ (y + 7)])


WINDOW = "{strides = dense<[2, 1]> : vector<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}"


def windows_of(image, letters):
    axes = letters.index("h"), letters.index("w")
    windows = sliding_window_view(image, (3, 3), axes)[..., ::2]
    return windows.take(range(0, windows.shape[axes[0]], 2), axes[0])


@pytest.mark.parametrize(
    ("name", "letters", "dynamic"),
    [
        ("conv_2d_nchw_fchw", "nchw,fcHW->nfhw", False),
        ("conv_2d_nhwc_hwcf", "nhwc,HWcf->nhwf", True),
        ("conv_2d_nhwc_fhwc", "nhwc,fHWc->nhwf", False),
        ("conv_2d_ngchw_fgchw", "ngchw,fgcHW->ngfhw", False),
        ("conv_2d_nhwgc_gfhwc", "nhwgc,gfHWc->nhwgf", False),
        ("depthwise_conv_2d_nchw_chw", "nchw,cHW->nchw", False),
        ("depthwise_conv_2d_nhwc_hwcm", "nhwc,HWcf->nhwcf", False),
    ],
)
def test_convolutions(name, letters, dynamic):
    extents = dict(zip("ngcfhwHW", [2, 2, 3, 4, 8, 7, 3, 2], strict=True))
    own = re.split(",|->", letters)
    image, weights = (floats(*(extents[x] for x in axes)) for axes in own[:2])
    sums = np.einsum(letters.replace(",", "HW,"), windows_of(image, own[0]), weights)
    start = floats(*sums.shape)
    check(
        f"%r0 = linalg.{name} {WINDOW} {BINARY}", [image, weights, start], [start + sums], dynamic
    )


def test_pools():
    image = RANDOM.integers(-99, 99, (2, 8, 7, 3), np.int32)
    windows = windows_of(image, "nhwc")
    start = np.full(windows.shape[:4], 5, np.int32)
    names = ["sum", "max", "min", "max_unsigned"]
    body = "\n".join(
        f"%r{i} = linalg.pooling_nhwc_{x} {WINDOW} {BINARY}" for i, x in enumerate(names)
    )
    expected = [
        f.reduce(windows, (4, 5), np.int32, initial=5) for f in (np.add, np.maximum, np.minimum)
    ]
    unsigned = windows.view(np.uint32).max((4, 5), initial=5).view(np.int32)
    check(body, [image, np.zeros((3, 2), np.int32), start], [*expected, unsigned])


@sizes
def test_other_named_operations(dynamic):
    a, b, c = floats(2, 3, 4), floats(3, 4, 2), floats(3)
    body = """
        %k = arith.constant 1.5 : f32
        %r0 = linalg.fill ins(%k : f32) outs(%a : $A) -> $A
        %r1 = linalg.transpose ins(%a : $A) outs(%b : $B) permutation = [1, 2, 0]
        %r2 = linalg.broadcast ins(%c : $C) outs(%a : $A) dimensions = [0, 2]
        %r3 = linalg.map { arith.subf } ins(%a, %r2 : $A, $A) outs(%a : $A)
        %r4 = linalg.map ins(%a : $A) outs(%a : $A) (%x: f32) {
          %y = arith.mulf %x, %k : f32
          linalg.yield %y : f32
        }
        %r5 = linalg.reduce { arith.subf } ins(%a : $A) outs(%c : $C) dimensions = [0, 2]
        %r6 = linalg.reduce ins(%a : $A) outs(%c : $C) dimensions = [0, 2] (%x: f32, %o: f32) {
          %y = arith.maximumf %x, %o : f32
          linalg.yield %y : f32
        }
        %r7 = linalg.softmax dimension(1) ins(%a : $A) outs(%a : $A) -> $A
        %r8 = linalg.elementwise kind=#linalg.elementwise_kind<tanh>
            ins(%a : $A) outs(%a : $A) -> $A
        %r9 = linalg.elementwise <div> indexing_maps = [affine_map<(i, j, k) -> (j)>,
            affine_map<(i, j, k) -> (i, j, k)>, affine_map<(i, j, k) -> (i, j, k)>]
            ins(%c, %a : $C, $A) outs(%a : $A) -> $A
        %r10 = linalg.square ins(%a : $A) outs(%a : $A) -> $A
        %r11 = linalg.copy ins(%r1 : $B) outs(%b : $B) -> $B"""
    column, moved = c[:, None], a.transpose(1, 2, 0)
    expected = [np.full_like(a, 1.5), moved, np.broadcast_to(column, a.shape), a - column, a * 1.5]
    expected += [c - a.sum((0, 2)), np.maximum(c, a.max((0, 2)))]
    expected += [np.exp(a) / np.exp(a).sum(1, keepdims=True), np.tanh(a), column / a, a * a, moved]
    check(body, [a, b, c], expected, dynamic)


@sizes
def test_pack_and_unpack(dynamic):
    a = floats(5, 7)
    padded = np.pad(a, [(0, 1), (0, 1)], constant_values=9)
    packed = padded.reshape(3, 2, 2, 4).transpose(2, 0, 3, 1)
    tile = "%n" if dynamic else 4
    tiling = f"outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [{tile}, 2]"
    body = f"""%k = arith.constant 9.0 : f32
        %n = arith.constant 4 : index
        %r0 = linalg.pack %a padding_value(%k : f32) {tiling} into %b : $A -> $B
        %r1 = linalg.unpack %r0 {tiling} into %a : $B -> $A"""
    check(body, [a, np.zeros(packed.shape, np.float32)], [packed, a], dynamic)


@sizes
def test_maps_with_arithmetic(dynamic):
    a, b, c = floats(20), floats(3), floats(6)
    maps = ["2 * (5 - i) + k floordiv 2 + (i ceildiv 4) mod 2", "k", "i"]
    i, k = np.ogrid[:6, :3]
    expected = c + a[2 * (5 - i) + k // 2 + -(-i // 4) % 2] @ b
    check_generic("i, k", maps, [a, b], [c], MULTIPLY_ADD, [expected], dynamic)


def test_an_output_may_be_hit_twice_or_not_at_all():
    a, b, c = floats(5), floats(3), floats(9)
    expected = c + np.pad(np.convolve(a, b), 1)
    check_generic("i, k", ["i", "k", "i + k + 1"], [a, b], [c], MULTIPLY_ADD, [expected])


@sizes
def test_an_empty_reduction_keeps_its_output(dynamic):
    c = floats(2)
    inputs = [floats(2, 0), floats(0)]
    check_generic("i, k", ["i, k", "k", "i"], inputs, [c], MULTIPLY_ADD, [c], dynamic)


def test_combiners():
    whole = RANDOM.integers(-(2**31), 2**31, (4, 3), np.int32)
    start = np.int32([-1, 0, 5, -8])
    real = np.float32([[1, np.nan, 3], [np.nan] * 3, [-np.inf] * 3, [2, 1, 0]])
    first = np.float32([0, np.nan, np.nan, 7])
    integers = {"andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor}
    integers |= {"muli": np.multiply, "minsi": np.minimum, "subi": np.subtract}
    reals = {"maxnumf": np.fmax, "minnumf": np.fmin, "maximumf": np.maximum}
    for table, a, b in [(integers, whole, start), (reals, real, first)]:
        body = "\n".join(
            f"%r{i} = linalg.reduce {{arith.{x}}} ins(%a : $A) outs(%b : $B) dimensions = [1]"
            for i, x in enumerate(table)
        )
        check(body, [a, b], [f.reduce(np.c_[b, a], 1, a.dtype) for f in table.values()])


@pytest.mark.parametrize(
    ("predicate", "beats", "best", "keep"),
    [
        ("ogt", np.greater, "arith.maximumf %x0, %o0", np.maximum),
        ("olt", np.less, "arith.minimumf %o0, %x0", np.minimum),
        ("ogt", np.greater, "arith.select %wins, %x0, %o0", None),
        ("oge", np.greater_equal, "arith.select %wins, %x0, %o0", None),
        ("ogt", np.greater, "arith.maxnumf %x0, %o0", np.fmax),
        ("olt", np.less, "arith.maximumf %x0, %o0", np.maximum),
    ],
)
def test_an_argmax_treats_ties_and_nan_as_its_loop_does(predicate, beats, best, keep):
    numbers = [-np.inf, 1, 2, np.inf, np.nan]
    rows = np.float32([*itertools.product(numbers, repeat=5)])
    a, start, none = rows[:, 1:].copy(), rows[:, 0].copy(), np.full(len(rows), -1)
    value, position = start, none
    for k, x in enumerate(a.T):
        wins = beats(x, value)
        position = np.where(wins, k, position)
        value = keep(x, value) if keep else np.where(wins, x, value)
    body = f"""%k = linalg.index 1 : index
        %n = arith.index_cast %k : index to i64
        %wins = arith.cmpf {predicate}, %x0, %o0 : f32
        %best = {best} : f32
        %at = arith.select %wins, %n, %o1 : i64
        linalg.yield %best, %at : f32, i64"""
    check_generic("i, k", ["i, k", "i", "i"], [a], [start, none], body, [value, position])


@sizes
def test_a_recurrence_runs_in_order(dynamic):
    a, c = floats(2, 3, 4), floats(3)
    expected = c
    for k, m in np.ndindex(2, 4):
        expected = expected * np.float32(0.5) + a[k, :, m]
    body = """%half = arith.constant 0.5 : f32
        %p = arith.mulf %o0, %half : f32
        %s = arith.addf %p, %x0 : f32
        linalg.yield %s : f32"""
    check_generic("k, i, m", ["k, i, m", "i"], [a], [c], body, [expected], dynamic)


@sizes
def test_a_branch_guards_what_is_in_it(dynamic):
    a, b = np.int64([2, -5, 0, 1, 99]), np.int64([10, 20, 30, 40, 50])
    body = """%zero = arith.constant 0 : index
        %size = tensor.dim %b, %zero : $B
        %i = arith.index_cast %x0 : i64 to index
        %inside = arith.cmpi ult, %i, %size : index
        %positive = arith.cmpi sgt, %i, %zero : index
        %both = arith.andi %inside, %positive : i1
        %y = scf.if %both -> i64 {
          cf.assert %inside, "outside"
          %e = tensor.extract %b[%i] : $B
          %q = arith.divsi %e, %x0 : i64
          scf.yield %q : i64
        } else {
          scf.yield %o0 : i64
        }
        linalg.yield %y : i64"""
    check_generic("i", ["i", "i"], [a], [b], body, [[15, 20, 30, 20, 50]], dynamic)


def test_a_body_may_hold_a_loop():
    a = floats(2, 5)
    body = """%zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %y = scf.for %k = %zero to %j step %one iter_args(%sum = %o0) -> f32 {
          %e = tensor.extract %a[%i, %k] : $A
          %next = arith.addf %sum, %e : f32
          scf.yield %next : f32
        }
        linalg.yield %y : f32"""
    check_generic("i, j", ["i, j"], [], [a], body, [a.cumsum(1)])


def test_the_generic_form():
    a = floats(3, 3)
    body = """
    %r0 = "linalg.generic"(%a, %a) <{indexing_maps = [affine_map<(d0, d1) -> (d1, d0)>,
        affine_map<(d0, d1) -> (d0, d1)>], operandSegmentSizes = array<i32: 1, 1>, iterator_types =
        [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>]}> ({
    ^bb0(%x: f32, %o: f32):
      %0 = "arith.cmpf"(%x, %o) <{fastmath = #arith.fastmath<none>, predicate = 2 : i64}>
          : (f32, f32) -> i1
      %1 = "arith.select"(%0, %x, %o) : (i1, f32, f32) -> f32
      "linalg.yield"(%1) : (f32) -> ()
    }) : ($A, $A) -> $A
    %i = "arith.constant"() <{value = 1 : index}> : () -> index
    %r1 = "tensor.extract_slice"(%a, %i) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>,
        static_offsets = array<i64: -9223372036854775808, 0>, static_sizes = array<i64: 1, 3>,
        static_strides = array<i64: 1, 1>}> : ($A, index) -> $R1"""
    check(body, [a], [np.maximum(a, a.T), a[1]])


@sizes
def test_irees_extensions(dynamic):
    a, rows = RANDOM.integers(0, 4, (3, 5)).astype(np.float32), np.int64([[2], [0], [2]])
    lowest, none = np.full(3, -np.inf, np.float32), np.zeros(3, np.int32)

    def region(operation, type):
        return f"""{{
          ^bb0(%x: f32, %y: f32):
            %z = arith.{operation} %x, %y : f32
            iree_linalg_ext.yield %z : {type}
        }}"""

    body = f"""
        %r0, %r1 = iree_linalg_ext.arg_compare dimension(1) ins(%a : $A) outs(%c, %d : $C, $D)
            {region("cmpf ogt,", "i1")} -> $C, $D
        %r2, %r3 = iree_linalg_ext.scan dimension(1) inclusive(false) ins(%a : $A)
            outs(%a, %r0 : $A, $C) {region("addf", "f32")} -> $A, $C
        %r4 = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
            ins(%a, %b : $A, $B) outs(%a : $A) {region("addf", "f32")} -> $A
        %r5 = iree_linalg_ext.gather dimension_map = [0] ins(%a, %b : $A, $B) outs(%a : $A) -> $A
        %r6 = iree_linalg_ext.sort dimension(1) outs(%a : $A) {region("cmpf oge,", "i1")} -> $A"""
    sums, added = np.c_[a.max(1), a[:, :-1]].cumsum(1), a.copy()
    np.add.at(added, rows[:, 0], a)
    expected = [a.max(1), np.int32(a.argmax(1)), sums, sums[:, -1], added, a[rows[:, 0]]]
    check(body, [a, rows, lowest, none], [*expected, -np.sort(-a)], dynamic)


def sliding(index, length, dynamic=False):
    a, b, c = floats(length), floats(3), floats(4)
    body = generic("i, k", [index, "k", "i"], [a, b], [c], MULTIPLY_ADD)
    return ingot.compile(function(body, [a, b, c], [c], dynamic))["main"](a, b, c)


@sizes
@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("i + k", r"the index map \(d0 \+ d1\) leaves axis 0 of operand 0, %a"),
        ("i - k", "leaves axis 0 of operand 0"),
        ("(i * 3 + k) mod 6", "leaves axis 0 of operand 0"),
        ("k", "elements of axis 0 of operand"),
        ("i, k", "doesn't fit operand 0"),
        ("i floordiv 0", "divides by 0"),
        ("z", "doesn't declare 'z'"),
    ],
)
def test_a_bad_map_is_named(index, message, dynamic):
    with pytest.raises(ingot.Error, match=message):
        sliding(index, 5, dynamic)


def test_unknown_operations_in_bodies_are_listed_together():
    a = floats(2)
    inner = "%y = math.mystery %o0 : f32\nlinalg.yield %y : f32"
    body = generic("i", ["i"], [], [a], inner) + "\n%z = linalg.fancy ins(%a : $A) outs(%a : $A)"
    with pytest.raises(ingot.Error, match=r"math.mystery \(line \d.*linalg.fancy \(line"):
        ingot.compile(function(body, [a], [a]))
