"""What a kernel can't hold is refused as it is read, with its line."""

import runpy

import numpy as np
import pytest

import ingot

PREAMBLE = """\
import math, ingot
Vector = ingot.Buffer[("n",), "float32"]

@ingot.kernel
"""


@pytest.fixture
def define(tmp_path):
    def define_it(text, preamble=PREAMBLE):
        path = tmp_path / "my kernels.py"
        path.write_text(preamble + text)
        return runpy.run_path(str(path))["f"]

    return define_it


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("print(x[0])", "can't call `print`"),
        ("del x[0]", "this statement is not supported"),
        ("x[0] = sorted(x)", "can't call `sorted`"),
        ("x[0] = math.sqrt(1, 2)", "doesn't take 2 argument"),
        ("x[1:] = 0", "slices are not supported"),
        ("x[0, 1] = 0", "has 1 axes, but is given 2"),
        ("x[0.5] = 0", "an index must be an integer"),
        ("x[0] = x", "take its elements one by one"),
        ("x[0] = unknown", "'unknown' is not defined"),
        ("x[0] = 'text'", "is not a number"),
        ("x[0] = x[1] & 1", "no floats"),
        ("x[0] = x[1] or 2", "take only bools"),
        ("x[0] = [v for v in x]", "is not supported"),
        ("x[0] = 1 / 0", "division by zero"),
        ("x = 1", "assign to its elements"),
        ("v += 1", "'v' may have no value here"),
        ("return x[0]", "write the result to a buffer"),
        ("for v in 3: pass", "a loop runs over range"),
        ("for i in range(0, 4, 0): pass", "step can't be 0"),
        ("for i in ingot.parallel(4): break", "can't be left"),
        ("t = ingot.alloc_buffer(int(x[0]))", "only on the sizes"),
        ("t = ingot.alloc_buffer(3, 'complex64')", "not a type of number"),
        ("(1, 2)[0] = 3", "is a constant"),
        ("x[0] = (1, 2)[2]", "out of range for a size of 2"),
        ("x[0] = ((1, 2), (3,))[int(x[0])][0]", "rows of different lengths"),
        ("x[0] = (lambda a: a)(1, 2)", "too many positional arguments"),
        ("x[0] = math.hypot(x, 1)", "is not a number"),
        ("for i, v in enumerate(ingot.parallel(3)): pass", "directly"),
        ("a, b = x", "doesn't fit"),
        ("f(x)", "recursion is not supported: f -> f"),
        ("x[0] = 2 ** int(x[1])", "exponent must be a constant"),
    ],
)
def test_a_construct_is_refused_with_its_line(define, line, cause):
    with pytest.raises(ingot.UserError) as refusal:
        define(f"def f(x: Vector):\n    pass\n    {line}\n")
    assert "my kernels.py:7: kernel 'f': " in str(refusal.value)
    assert cause in str(refusal.value)
    assert str(refusal.value).endswith(f"\n    {line}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def f(x): pass", r":5: .*'x' needs a type"),
        ("def f(*x: Vector): pass", "without a star"),
        ("def f(x: list): pass", "not a type of number"),
        ("def f(x: ingot.Buffer[(-1,), 'float32']): pass", "size is a name or a number"),
        ("def f(x: ingot.Buffer[3, 'float32']):\n x[3] = 0", ":6: .*out of range for a size of 3"),
        ("def f(x: Vector):\n if x[0]: v = 1\n x[0] = v", ":7: .*'v' may have no value"),
        ("def f(x: Vector):\n s = 0\n for i in ingot.parallel(n): s += x[i]", ":7: .*share .*'s'"),
    ],
)
def test_a_definition_is_refused(define, text, cause):
    with pytest.raises(ingot.UserError, match=cause):
        define(text)


CALLEES = """\
import numpy as np, ingot
Vector = ingot.Buffer[("n",), "float32"]
TABLE = np.float32([1, 2, 3])
def even(k): return k == 0 or odd(k - 1)
def odd(k): return k != 0 and even(k - 1)
def back(x): f(x)
def sliced(x):
    return x[1:]
def around(x): return sliced(x)
def partly(v):
    if v: return 1
def mixed(v):
    if v: return 1, 2
    return 1
@ingot.kernel
def fill(x: ingot.Buffer[2, "float32"], count: int = 1): x[0] = count
def h0(v): return v * v
"""
CALLEES += "".join(f"def h{i + 1}(v): return h{i}(v) + h{i}(v)\n" for i in range(400))
LATER = "\n@ingot.kernel\ndef g(x: Vector): f(x)\n@ingot.kernel\ndef later(x: Vector): pass"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("x[0] = even(3)", ":5: kernel 'f', in 'odd': .*even -> odd -> even"),
        ("back(x)", "f -> back -> f"),
        ("g(x)", "f -> g -> f"),
        ("later(x)", "'later' is not yet defined"),
        ("around(x)", r":8: .*'sliced': slices.*\n    return x\[1:\]\n  called at .*:9\n  called"),
        ("x[0] = partly(x[0])", ":11: .*without returning a value"),
        ("x[0] = mixed(x[0])", ":14: .*the same kind"),
        ("x[0] = h40(x[0])", "grows too large"),
        ("x[0] = h400(x[0])", "nest too deeply"),
        ("fill(TABLE)", "needs a size of 2 on axis 0 of 'x', which is 2, but gets 3"),
        ("fill((1.0, 2.0))", "is a constant"),
        ("fill(x, 0.5)", "'count' of 'fill' must be int64"),
        ("fill(ingot.alloc_buffer(2, 'int8'))", "must be float32 with 1 axes, but is int8"),
        ("t = np.ones(3)", "can't call `np.ones`"),
        ("x[0] = np.clip(None, 1, 2)", "only the limits"),
        ("TABLE[0] += 1", "`TABLE` is a constant"),
        ("t = x\n for _ in range(3): t = ingot.alloc_buffer(2)", "not which buffer"),
    ],
)
def test_a_call_is_refused(define, body, cause):
    with pytest.raises(ingot.UserError, match=cause):
        define(f"@ingot.kernel\ndef f(x: Vector):\n {body}{LATER}", CALLEES)


def test_an_older_kernel_of_the_name_hides_no_recursion(define):
    with pytest.raises(ingot.UserError, match="f -> f"):
        define("def f(x: Vector): pass\n@ingot.kernel\ndef f(x: Vector): f(x)")


@pytest.mark.parametrize(
    "size",
    [
        "",
        "n +",
        "n / 2",
        "n // m",
        "n // 0",
        "n ** 2",
        "1.5",
        "True + n",
        "1 - 2",
        "n\0",
        "exit(3)",
    ],
)
def test_a_size_is_refused(size):
    with pytest.raises(ingot.UserError, match="the size"):
        ingot.Buffer[size, "float32"]


def test_a_size_must_be_told(define):
    with pytest.raises(ingot.UserError, match="kernel 'f': no input tells the size 'n'"):
        define("def f(x: ingot.Buffer['n // 2', 'float32']): pass")


def test_source_that_cannot_be_read_is_refused():
    with pytest.raises(ingot.UserError, match="can't be read"):
        exec(PREAMBLE + "def f(x: Vector): pass", {})


def test_files_as_people_write_them(define):
    text = (
        "from __future__ import annotations\r\nimport ingot\r\n"
        "def make(size, größe):\r\n"
        "\t@ingot.kernel\r\n"
        '\tdef f(x: ingot.Buffer[(size, "n"), "float32"], step: float = 2):\r\n'
        '\t\t"""Ends */ a comment.\r\nAt the margin."""\r\n'
        "# So is this.\r\n"
        "\t\tfor i, j in ingot.grid(len(x), n): x[i, j] = größe * step\r\n"
        "\treturn f\r\n"
        "f = make(2, 1.5)\r\n"
    )
    x = np.zeros((2, 3), np.float32)
    define(text, "\ufeff")(x)
    assert (x == 3).all()
