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
