"""TOSA's operators, against its specification's arithmetic in NumPy."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import ingot

pytestmark = pytest.mark.usefixtures("in_tmp_path")

RANDOM = np.random.default_rng(0)
NAN, INF = np.nan, np.inf


def integers(shape, dtype):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def type_of(x):
    element = "i1" if x.dtype == bool else f"{x.dtype.kind}{8 * x.itemsize}"
    return f"tensor<{''.join(f'{n}x' for n in x.shape)}{element.replace('i64', 'i48')}>"


def check(*cases):
    """Each is an operator with its attributes, its operands and its results.

    The first operand is an input, and the others are constants. A list is a shape.
    """
    lines, inputs, results = [], [], []
    for k, (text, first, *others, expected) in enumerate(cases):
        names, types = [f"%x{k}"], [type_of(first)]
        inputs.append(first)
        for i, x in enumerate(others):
            names.append(f"%c{k}_{i}")
            if isinstance(x, list):
                types.append(f"!tosa.shape<{len(x)}>")
                made = f"const_shape values(dense<{x}> : tensor<{len(x)}xindex>)"
            else:
                types.append(type_of(x))
                made = f"const {{values = dense<{x.tolist()}> : {types[-1]}}}"
            lines.append(f"{names[-1]} = tosa.{made} : () -> {types[-1]}")
        name, _, attributes = text.partition(" ")
        wanted = expected if isinstance(expected, tuple) else (expected,)
        own = [f"%y{k}_{i}" for i in range(len(wanted))]
        results += zip(own, wanted, itertools.repeat(text))
        lines.append(
            f"{', '.join(own)} = tosa.{name} {', '.join(names)} {attributes} : "
            f"({', '.join(types)}) -> ({', '.join(map(type_of, wanted))})"
        )
    arguments = ", ".join(f"%x{k}: {type_of(x)}" for k, x in enumerate(inputs))
    types = ", ".join(type_of(x) for _, x, _ in results)
    lines.append(f"return {', '.join(name for name, _, _ in results)} : {types}")
    text = "\n".join([f"func.func @main({arguments}) -> ({types}) {{", *lines, "}"])
    Path("m.mlir").write_text(text)
    outputs = ingot.compile("m.mlir").jit().run({f"input{k}": x for k, x in enumerate(inputs)})
    for actual, (_, expected, label) in zip(outputs.values(), results, strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, 1e-5, 1e-5, err_msg=label, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, label, strict=True)


def i8(*x):
    return np.int8(x)


def i16(*x):
    return np.int16(x)


def i32(*x):
    return np.int32(x)


def f32(*x):
    return np.float32(x)


def scaled(x, multiplier, shift, twice=False):
    x, multiplier, shift = (np.int64(y) for y in (x, multiplier, shift))
    nudge = np.where(x < 0, -(1 << 30), 1 << 30) * (twice & (shift > 31))
    return (x * multiplier + (1 << (shift - 1)) + nudge) >> shift


def rescale(mode="SINGLE", *flags):
    names = ["scale32", "per_channel", "input_unsigned", "output_unsigned"]
    values = [f"{x}({str(x in flags).lower()})" for x in names]
    return f"rescale rounding_mode<{mode}_ROUND> {' '.join(values)}"


def test_rescaling_in_both_roundings_at_every_shift():
    cases = []
    for mode, least in itertools.product(["SINGLE", "DOUBLE"], [2, 32, 33]):
        shift = np.arange(least, 63, dtype=np.int8).repeat(3)
        multiplier = np.abs(integers(len(shift), np.int32)) >> RANDOM.integers(0, 2, len(shift))
        multiplier[::3] = RANDOM.choice([1 << 30, 3 << 29, 2**31 - 1], len(shift) // 3)
        x = integers((200, len(shift)), np.int32)
        x[:4] = np.int32([[-(2**31)], [2**31 - 1], [0], [-1]])
        x >>= np.maximum(32 - shift, 0)
        y = scaled(x, multiplier, shift, mode == "DOUBLE").astype(np.int32)
        text = rescale(mode, "scale32", "per_channel")
        cases.append((text, x, np.int32(multiplier), shift, i32(0), i32(0), y))
    check(*cases)


def test_rescaling_with_zero_points_and_without_signs():
    x, wide = np.arange(-128, 128, dtype=np.int8), np.int64([-(2**40), 12345678901, 2**46])
    half = i32(3 << 29), i8(30)
    from_unsigned = (scaled(x.view(np.uint8) - np.int64(200), *half) - 5).clip(-128, 127)
    to_unsigned = (scaled(x - np.int64(3), *half) + 130).clip(0, 255)
    check(
        (rescale("SINGLE", "scale32", "input_unsigned"), x, *half, i8(-56), i8(-5),
         from_unsigned.astype(np.int8)),
        (rescale("SINGLE", "scale32", "output_unsigned"), x, *half, i8(3), i8(-126),
         to_unsigned.astype(np.int8)),
        (rescale(), wide, i16(12345), i8(40), np.int64([0]), i16(0),
         scaled(wide, 12345, 40).clip(-32768, 32767).astype(np.int16)),
    )  # fmt: skip


def test_integers_one_by_one():
    x, table = integers(50, np.int16), integers(513, np.int16) // 2
    row, rest = (np.int32(x) + 32768) >> 7, np.int32(x) & 127
    between = np.int32(table)[row] * (128 - rest) + table[row + 1] * rest
    bytes_ = integers(256, np.int8)
    check(
        ("table", x, table, between),
        ("table", i8(-128, 0, 127), bytes_, bytes_[[0, 128, 255]]),
        ("mul", i32(5, -5, 2**30), i32(3, 3, 4), i8(2), i32(4, -4, 2**30)),
        ("mul", i8(-128, 100), i8(-128), i8(0), i32(16384, -12800)),
        ("arithmetic_right_shift {round = true}", i8(-5, 5, 7), i8(1, 1, 0), i8(-2, 3, 7)),
        ("logical_right_shift", i16(-1, 8), i16(12, 1), i16(15, 4)),
        ("intdiv", i32(-7, 7), i32(2), i32(-3, 3)),
        ("negate", i8(-128, 5), i8(3), i8(1), i8(127, -1)),
        ("clz", i32(0, -1, 255), i32(32, 0, 24)),
        ("clamp min_val(-3 : i8) max_val(4 : i8)", i8(-9, 0, 9), i8(-3, 0, 4)),
        ("cast", f32(0.5, 1.5, -2.5, 300, -INF), i8(0, 2, -2, 127, -128)),
        ("cast", i32(257, -129), i8(1, 127)),
        ("greater", i32(1, 2, 3), i32(2), np.bool_([0, 0, 1])),
    )


def test_nan_modes():
    x = np.float32([[NAN, -INF, -INF], [NAN, NAN, NAN], [1, NAN, 2]])
    pool = "max_pool2d kernel([1, 3]) stride([1, 3]) pad([0, 0, 1, 2])"
    check(
        ("argmax axis(1)", x, i32(0, 0, 1)),
        ("argmax axis(1) nan_mode<IGNORE>", x, i32(1, 0, 2)),
        ("reduce_max axis(1)", x, f32([NAN], [NAN], [NAN])),
        ('reduce_min {axis = 1 : i32, nan_mode = "IGNORE"}', x, f32([-INF], [NAN], [1])),
        ("maximum {nan_mode = #tosa.nan_mode<IGNORE>}", x[2], f32(1.5), f32(1.5, 1.5, 2)),
        ("clamp min_val(0.0 : f32) max_val(1.5 : f32) nan_mode<IGNORE>", x[2], f32(1, 0, 1.5)),
        (pool + " nan_mode<IGNORE>", x.reshape(1, 3, 3, 1),
         f32(-INF, -INF, NAN, NAN, 1, 2).reshape(1, 3, 2, 1)),
    )  # fmt: skip


def windows(x, size, pad, stride, dilation=(1, 1)):
    """Gives [batch, rows, columns, channels, window's rows, window's columns]."""
    x = np.pad(x, [(0, 0), pad[:2], pad[2:], (0, 0)])
    spans = [(n - 1) * d + 1 for n, d in zip(size, dilation, strict=True)]
    every = np.lib.stride_tricks.sliding_window_view(x, spans, (1, 2))
    return every[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]


@pytest.mark.parametrize(
    ("given", "weights", "sums"),
    [(np.int8, np.int8, np.int32), (np.int16, np.int8, np.int64), [np.float32] * 3],
)
def test_products(given, weights, sums):
    def draw(shape, dtype):
        return integers(shape, np.int8 if dtype == np.float32 else dtype).astype(dtype)

    x, w, each = draw((2, 5, 6, 3), given), draw((6, 3, 2, 3), weights), draw((3, 2, 3, 2), weights)
    zeros = given([7 * (given == np.int8)]), weights([-3 * (weights == np.int8)])
    bias = draw(6, np.int8).astype(sums)
    real_x, real_w = sums(x) - zeros[0], sums(w) - zeros[1]
    taps = windows(real_x, (3, 2), (2, 0, 1, 1), (2, 1), (1, 2))
    window = "pad([2, 0, 1, 1]) stride([2, 1]) dilation([1, 2]) acc_type(i32)"
    spread = np.zeros((2, 11, 17, 6), sums)
    for i, j in np.ndindex(3, 2):
        spread[:, i : i + 9 : 2, j : j + 16 : 3] += real_x @ real_w[:, i, j].T
    spread = np.pad(spread[:, 1:, :-1], [(0, 0), (0, 2), (1, 0), (0, 0)])
    by_channel = np.einsum("nhwcij,ijcm->nhwcm", taps, sums(each) - zeros[1]).reshape(2, 3, 6, 6)
    dense = np.einsum("nhwcij,oijc->nhwo", taps, real_w)
    check(
        (f"conv2d {window}", x, w, bias, *zeros, dense + bias),
        ("conv3d pad([0, 0, 2, 0, 1, 1]) stride([1, 2, 1]) dilation([1, 1, 2])",
         x[:, None], w[:, None], bias[:1], *zeros, dense[:, None] + bias[0]),
        (f"depthwise_conv2d {window}", x, each, bias, *zeros, by_channel + bias),
        ("transpose_conv2d out_pad([-1, 2, 1, -1]) stride([2, 3])", x, w, bias, *zeros,
         spread + bias),
        ("matmul", x[0], w[:5, :, 0], *zeros, real_x[0] @ real_w[:5, :, 0]),
    )  # fmt: skip


def test_means_leave_out_the_padding():
    x = integers((2, 7, 6, 3), np.int8)
    layout = (3, 4), (1, 1, 3, 1), (2, 2)
    sums = windows(np.int64(x) - 9, *layout).sum((4, 5))
    counts = windows(np.ones(x.shape, np.int64), *layout).sum((4, 5))
    bits = np.int64(np.ceil(np.log2(counts)))
    means = scaled(sums, (((1 << 30) + 1) << bits) // counts, 30 + bits)
    text = "avg_pool2d kernel([3, 4]) pad([1, 1, 3, 1]) stride([2, 2]) acc_type(i32)"
    check(
        (text, x, i8(9), i8(100), (means + 100).clip(-128, 127).astype(np.int8)),
        (text, np.float32(x) - 9, f32(0), f32(0), np.float32(sums / counts)),
    )


def test_resizing():
    x = i8(0, 10, -20, 40).reshape(1, 2, 2, 1)
    along = np.int32([[4, 0], [3, 1], [1, 3], [0, 4]])
    linear = (along @ x[0, :, :, 0] @ along.T).reshape(1, 4, 4, 1)
    doubled = [4, 2, 4, 2], [-1, -1], [1, 1]
    check(
        ("resize mode<BILINEAR>", x, *doubled, linear),
        ("resize mode<BILINEAR>", np.float32(x), *doubled, np.float32(linear / 16)),
        ("resize mode<NEAREST_NEIGHBOR>", x, [3, 1, 2, 1], [0, 0], [0, 0],
         x[:, [0, 0, 1, 1]][:, :, [0, 1, 1]]),
    )  # fmt: skip


def test_moving_elements():
    x, rows = integers((2, 3, 4), np.int32), i32([2, 0], [1, 2])
    updates, written = integers((2, 2, 4), np.int32), x.copy()
    written[[[0], [1]], rows] = updates
    padded = np.pad(x, [(0, 1), (2, 0), (1, 1)], constant_values=7)
    check(
        ("concat axis(1)", x, updates, np.concatenate([x, updates], 1)),
        ("pad", x, [0, 1, 2, 0, 1, 1], i32(7), padded),
        ("reshape", x, [-1, 2], x.reshape(-1, 2)),
        ("reverse axis(1)", x, x[:, ::-1]),
        ("slice", x, [1, 1, 0], [1, -1, 3], x[1:, 1:, :3]),
        ("tile", x, [2, 1, 3], np.tile(x, (2, 1, 3))),
        ("transpose {perms = array<i32: 2, 0, 1>}", x, x.transpose(2, 0, 1)),
        ("gather", x, rows, x[[[0], [1]], rows]),
        ("scatter", x, rows, updates, written),
    )  # fmt: skip


def test_fourier_transforms():
    def parts(z):
        return np.float32(z.real), np.float32(z.imag)

    a, b = np.float32(RANDOM.integers(-8, 8, (2, 2, 4, 8)) / 8)
    check(
        ("fft2d inverse(false)", a, b, parts(np.fft.fft2(a + 1j * b))),
        ("fft2d inverse(true)", a, b, parts(np.fft.ifft2(a + 1j * b) * 32)),
        ("rfft2d", a, parts(np.fft.rfft2(a))),
    )


COLLATZ = """
tosa.variable @steps = dense<0> : $I
func.func @main(%start: $I) -> $I {
  %one = "tosa.const"() <{values = dense<1> : $I}> : () -> $I
  %end = tosa.while_loop (%n = %start) : ($I) -> $I {
    %more = tosa.greater %n, %one : ($I, $I) -> tensor<1xi1>
    tosa.yield %more : tensor<1xi1>
  } do {
  ^bb0(%n: $I):
    %bit = tosa.bitwise_and %n, %one : ($I, $I) -> $I
    %odd = tosa.cast %bit : ($I) -> tensor<1xi1>
    %half = tosa.logical_right_shift %n, %one : ($I, $I) -> $I
    %next = tosa.cond_if %odd (%m = %n) : tensor<1xi1> ($I) -> $I {
    ^bb0(%m: $I):
      %old = tosa.variable_read @steps : $I
      %new = tosa.add %old, %one : ($I, $I) -> $I
      tosa.variable_write @steps, %new : $I
      %a = tosa.add %m, %half : ($I, $I) -> $I
      %b = tosa.add %a, %one : ($I, $I) -> $I
      tosa.yield %b : $I
    } else {
    ^bb0(%m: $I):
      tosa.yield %half : $I
    }
    tosa.yield %next : $I
  }
  %steps = "tosa.variable_read"() <{name = "steps"}> : () -> $I
  return %steps : $I
}""".replace("$I", "tensor<1xi32>")


def test_loops_branches_and_variables():
    Path("m.mlir").write_text(COLLATZ)
    count_odd_steps = ingot.compile("m.mlir")["main"]
    assert [count_odd_steps(i32(n))[0] for n in (27, 1, 3)] == [41, 41, 43]


def test_i48_in_hexadecimal():
    text = """func.func @main() -> tensor<2xi48> {
      %c = tosa.const values(dense<"0xFEFFFFFFFFFF000000000001"> : tensor<2xi48>)
           : () -> tensor<2xi48>
      return %c : tensor<2xi48>
    }"""
    assert ingot.compile(text)["main"]().tolist() == [-2, 1 << 40]


X = f32(1, 2)
BAD = {
    "unknown": ([("custom", X, X), ("fully_connected", X, X)], "tosa.custom.*tosa.fully_connected"),
    "old": ([("negate", X, X)], "3 operands in TOSA 1.0"),
    "slice": ([("slice", X, [1], [2], X)], "leaves axis 0"),
    "mode": ([("maximum nan_mode<QUIET>", X, X, X)], "nan_mode is one of"),
    "attribute": ([("abs saturate(true)", X, X)], "'saturate' is not supported"),
    "zero point": ([("negate", X, f32(1), f32(0), X)], "must be 0"),
    "table": ([("table", i8(1), i8(1, 2), i8(1))], "256"),
}


@pytest.mark.parametrize(("cases", "message"), BAD.values(), ids=BAD)
def test_faults_are_named(cases, message):
    with pytest.raises(ingot.UserError, match=message):
        check(*cases)


def test_a_check_in_an_arm_runs_only_if_that_is_taken():
    main = ingot.compile("""func.func @main(%p: tensor<i1>) {
      %zero = util.unfoldable_constant 0 : i32
      tosa.cond_if %p : tensor<i1> -> () {
        check.expect_true(%zero) : i32
      } else {
        check.expect_false(%zero) : i32
      }
      return
    }""")["main"]
    main(np.False_)
    with pytest.raises(ingot.Error, match="the check failed"):
        main(np.True_)
