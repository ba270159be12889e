"""arith, math, complex, tensor and scf, against NumPy."""

import itertools

import numpy as np
import pytest
from linalg_text import check, floats, function

import ingot

sizes = pytest.mark.parametrize("dynamic", [False, True])


def pairs(first, second, dtype):
    return [*np.array([*itertools.product(first, second)], dtype).T.copy()]


def check_all(table, inputs):
    body = "\n".join(f"%r{i} = {text}" for i, text in enumerate(table))
    check(body, inputs, table.values())


def test_integers_take_their_sign_from_the_operation():
    a, b = pairs([-128, -7, -1, 0, 6, 127], [-128, -2, 1, 3, 127], np.int8)
    x, y, u, v = np.int64(a), np.int64(b), np.int64(a) & 255, np.int64(b) & 255
    binary = {"addi": x + y, "subi": x - y, "muli": x * y, "xori": x ^ y, "divui": u // v}
    binary |= {"divsi": np.trunc(x / y), "remsi": np.fmod(x, y), "remui": u % v}
    binary |= {"floordivsi": x // y, "ceildivsi": -(-x // y), "ceildivui": -(-u // v)}
    binary |= {"maxsi": np.maximum(x, y), "minui": np.minimum(u, v)}
    table = {f"arith.{name} %a, %b : $A": np.int64(z).astype(np.int8) for name, z in binary.items()}
    tests = {"eq": x == y, "ne": x != y, "slt": x < y, "sge": x >= y, "ule": u <= v, "ugt": u > v}
    table |= {f"arith.cmpi {name}, %a, %b : $A": z for name, z in tests.items()}
    table |= {
        "arith.extsi %a : $A to tensor<30xi64>": x,
        "arith.extui %a : $A to tensor<30xi64>": u,
    }
    table |= {"arith.uitofp %a : $A to tensor<30xf32>": np.float32(u)}
    table |= {"arith.trunci %a : $A to tensor<30xi1>": x % 2 == 1}
    check_all(table, [a, b])


def test_shifts_and_wide_results():
    a, b = pairs([-128, -7, 0, 100], [0, 3, 7], np.int8)
    x, u = np.int64(a), np.int64(a) & 255
    body = """%r0 = arith.shli %a, %b overflow<nsw> : $A
        %r1 = arith.shrsi %a, %b : $A
        %r2 = arith.shrui %a, %b : $A
        %r3, %r4 = arith.mulsi_extended %a, %a : $A
        %low, %r5 = arith.mului_extended %a, %a : $A
        %r6 = math.cttz %a : $A
        %r7, %r8 = arith.addui_extended %a, %a : $A, $R8"""
    zeros = np.repeat([7, 0, 8, 2], 3)
    expected = [x << b, x >> b, u >> b, x * x, x * x >> 8, u * u >> 8, zeros, u + u]
    check(body, [a, b], [*(z.astype(np.int8) for z in expected), u + u > 255])


def test_true_is_minus_one_where_it_has_a_sign():
    a, b = pairs([0, 1], [0, 1], bool)
    table = {"arith.addi %a, %b : $A": a ^ b, "arith.cmpi slt, %a, %b : $A": a > b}
    table |= {"arith.maxui %a, %b : $A": a | b, "arith.maxsi %a, %b : $A": a & b}
    table |= {"arith.sitofp %a : $A to tensor<4xf32>": -np.float32(a)}
    table |= {"arith.extui %a : $A to tensor<4xi32>": np.int32(a)}
    check_all(table, [a, b])


def test_floats_and_nan():
    numbers = [-np.inf, -2.5, 0, 1, np.nan]
    a, b = pairs(numbers, numbers, np.float32)
    unordered = np.isnan(a) | np.isnan(b)
    ordered = {"eq": a == b, "gt": a > b, "ge": a >= b, "lt": a < b, "le": a <= b}
    ordered |= {"ne": (a < b) | (a > b)}
    table = {f"arith.cmpf o{name}, %a, %b : $A": z for name, z in ordered.items()}
    table |= {f"arith.cmpf u{name}, %a, %b : $A": z | unordered for name, z in ordered.items()}
    table |= {"arith.cmpf ord, %a, %b : $A": ~unordered, "arith.cmpf uno, %a, %b : $A": unordered}
    table |= {"arith.maximumf %a, %b fastmath<nsz> : $A": np.maximum(a, b)}
    table |= {"arith.minnumf %a, %b : $A": np.fmin(a, b), "math.trunc %a : $A": np.trunc(a)}
    table |= {"math.copysign %a, %b : $A": np.copysign(a, b), "math.isinf %a : $A": np.isinf(a)}
    check_all(table, [a, b])


def test_functions():
    a, n = np.float32([0.125, 0.5, 2.5, 8, 1000]), np.int32([-2, 0, 3, 1, 2])
    unary = {"log2": np.log2, "log10": np.log10, "roundeven": np.round, "atan": np.arctan}
    unary |= {"rsqrt": lambda x: x**-0.5, "round": lambda x: np.floor(x + 0.5)}
    table = {f"math.{name} %a : $A": f(a) for name, f in unary.items()}
    table |= {"math.exp2 %r0 : $A": a, "math.fpowi %a, %b : $A, $B": np.float32(a**n)}
    table |= {"math.fma %a, %a, %a : $A": a * a + a, "arith.fptosi %a : $A to $B": np.int32(a)}
    table |= {
        "math.clampf %a to [%r0, %r1] : $A": np.maximum(np.minimum(a, np.log10(a)), np.log2(a))
    }
    check_all(table, [a, n])


def test_complex_numbers():
    a = floats(3, 3) + 1j * floats(3, 3)
    body = """%r0 = linalg.matmul ins(%a, %a : $A, $A) outs(%a : $A) -> $A
        %k = complex.constant [1.0 : f32, -2.0 : f32] : complex<f32>
        %empty = tensor.empty() : $R1
        %r1 = linalg.map ins(%a : $A) outs(%empty : $R1) (%z: complex<f32>, %o: f32) {
          %p = complex.mul %z, %k : complex<f32>
          %y = complex.angle %p : complex<f32>
          linalg.yield %y : f32
        }"""
    check(body, [a], [a + a @ a, np.angle(a * (1 - 2j))])


def test_scalars_are_ports_of_rank_0():
    text = """func.func @main(%x: f32, %n: index) -> f32 {
        %y = math.fpowi %x, %n : f32, index
        return %y : f32
    }"""
    assert ingot.compile(text)["main"](np.array(2, np.float32), np.array(5)) == 32


@sizes
def test_tensors(dynamic):
    a, at = floats(4, 6), np.int64([1, 2])
    body = """
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c-1 = arith.constant -1 : index
        %rows = tensor.dim %a, %c0 : $A
        %columns = tensor.dim %a, %c1 : $A
        %first = tensor.extract %b[%c0] : $B
        %i = arith.index_cast %first : i64 to index
        %last = arith.addi %columns, %c-1 : index
        %e = tensor.extract %a[%i, %last] : $A
        %r0 = tensor.insert %e into %a[%c0, %i] : $A
        %row = tensor.extract_slice %a[%i, 1] [1, 3] [1, 2] : $A to tensor<3xf32>
        %r1 = tensor.insert_slice %row into %a[%i, 0] [3, 1] [1, 1] : tensor<3xf32> into $A
        %r2 = tensor.collapse_shape %a [[0, 1]] : $A into $R2
        %half = affine.apply affine_map<()[s] -> (s floordiv 2)>()[%columns]
        %r3 = tensor.expand_shape %a [[0], [1, 2]] output_shape [%rows, %half, 2] : $A into $R3
        %shape = tensor.from_elements %columns, %rows : tensor<2xindex>
        %r4 = tensor.reshape %a(%shape) : ($A, tensor<2xindex>) -> $R4
        %r5 = tensor.pad %a low[%i, 0] high[0, 2] {
        ^bb0(%y: index, %x: index):
          tensor.yield %e : f32
        } : $A to $R5
        %r6 = tensor.concat dim(1) %a, %r0 : ($A, $A) -> $R6
        %grid = tensor.generate %rows {
        ^bb0(%y: index, %x: index):
          %z = affine.min affine_map<(y, x)[s] -> (y * 2 - x, s mod 3 + 3)>(%y, %x)[%i]
          tensor.yield %z : index
        } : tensor<?x2xindex>
        %r7 = arith.index_cast %grid : tensor<?x2xindex> to tensor<?x2xi64>
        %r8 = tensor.splat %e[%half] : tensor<?xf32>"""
    inserted, column = a.copy(), a.copy()
    inserted[0, 1], column[1:, 0] = a[1, 5], a[1, 1::2]
    expected = [inserted, column, a.ravel(), a.reshape(4, 3, 2), a.reshape(6, 4)]
    expected += [np.pad(a, [(1, 0), (0, 2)], constant_values=a[1, 5]), np.c_[a, inserted]]
    expected += [np.minimum(np.arange(4)[:, None] * 2 - np.arange(2), 4), np.full(3, a[1, 5])]
    check(body, [a, at], expected, dynamic)


@pytest.mark.parametrize(("n", "steps", "factor"), [(6, 8, 3), (7, 16, 5), (1, 0, 2)])
def test_loops_and_branches(n, steps, factor):
    a = floats(3)
    body = """
        %0 = arith.constant 0 : i32
        %1 = arith.constant 1 : i32
        %2 = arith.constant 2 : i32
        %3 = arith.constant 3 : i32
        %n = tensor.extract %b[] : $B
        %r0 = scf.for %i = %1 to %n step %2 iter_args(%x = %a) -> ($A) : i32 {
          %y = arith.addf %x, %a : $A
          scf.yield %y : $A
        }
        %end:2 = scf.while (%x = %n, %count = %0) : (i32, i32) -> (i32, i32) {
          %more = arith.cmpi ne, %x, %1 : i32
          scf.condition(%more) %x, %count : i32, i32
        } do {
        ^bb0(%x: i32, %count: i32):
          %odd = arith.trunci %x : i32 to i1
          %next = scf.if %odd -> (i32) {
            %t = arith.muli %x, %3 : i32
            %u = arith.addi %t, %1 : i32
            scf.yield %u : i32
          } else {
            %h = arith.divui %x, %2 : i32
            scf.yield %h : i32
          }
          %later = arith.addi %count, %1 : i32
          scf.yield %next, %later : i32, i32
        }
        %r1 = tensor.from_elements %end#1 : $R1
        %never = arith.cmpi slt, %n, %0 : i32
        scf.if %never {
          %false = arith.constant false
          cf.assert %false, "unreachable"
        }
        %k = arith.index_cast %n : i32 to index
        %chosen = scf.index_switch %k -> i32
        case 6 { scf.yield %3 : i32 }
        case 1 { scf.yield %2 : i32 }
        default {
          %5 = arith.addi %2, %3 : i32
          scf.yield %5 : i32
        }
        %r2 = tensor.from_elements %chosen : $R2"""
    expected = [a * (1 + n // 2), np.int32(steps), np.int32(factor)]
    check(body, [a, np.array(n, np.int32)], expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%r0 = tensor.extract_slice %a[%i] [2] [1] : $A to $A", "the slice leaves axis 0"),
        ("%e = tensor.extract %a[%i] : $A\n%r0 = tensor.splat %e : $A", "tensor.extract"),
        ('cf.assert %small, "too large"\n%r0 = tensor.cast %a : $A to $A', "too large"),
        ('scf.if %large { cf.assert %small, "in an arm" }\n%r0 = math.exp %a : $A', "in an arm"),
        (
            'scf.for %j = %i to %four step %i { cf.assert %small, "in a loop" }\n'
            "%r0 = math.exp %a : $A",
            "in a loop",
        ),
        ("%h = arith.truncf %a downward : $A to tensor<2xf16>", "nearest even"),
        ("%r0 = arith.addi %a, %a : $A", "takes integers"),
    ],
)
def test_errors(line, message):
    inputs = [floats(2), np.array(2)]
    body = f"""%n = tensor.extract %b[] : $B
        %i = arith.index_cast %n : i64 to index
        %two = arith.constant 2 : i64
        %four = arith.constant 4 : index
        %small = arith.cmpi slt, %n, %two : i64
        %large = arith.cmpi sge, %n, %two : i64
        {line}"""
    with pytest.raises(ingot.Error, match=message):
        ingot.compile(function(body, inputs, inputs[:1]))["main"](*inputs)
