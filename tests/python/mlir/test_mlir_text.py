"""MLIR as people write and save it, good and bad."""

import random
from pathlib import Path

import numpy as np
import pytest

import ingot
from checkout import ROOT

pytestmark = pytest.mark.usefixtures("in_tmp_path")

T = "tensor<2xf32>"


def function(*lines, name="main"):
    return "\n".join([f"func.func @{name}(%x: {T}) -> {T} {{", *lines, f"  return %y : {T}", "}\n"])


def plus(constant):
    return function(f"%c = stablehlo.constant {constant} : {T}", f"%y = stablehlo.add %x, %c : {T}")


SUM = plus("dense<[1.0, 2.0]>")
RESOURCES = '{-# dialect_resources: {builtin: {w: "0x040000000000803F00000040"}} #-}'


@pytest.mark.parametrize(
    "text",
    [
        SUM,
        "\ufeff" + SUM.replace("\n", "\r\n"),
        "\n\n// A comment.\n" + SUM.replace(" ", "\t").rstrip(),
        f'#a = loc("f.py":1:2)\nmodule @m attributes {{x = 1 : i32}} {{\n{SUM}}} loc(#a)',
        SUM.replace("@main", "@other"),
        plus('dense<"0x0000803F00000040">'),
        plus("dense<[0x3F800000, 2.0e+00]>"),
        plus("dense_resource<w>") + RESOURCES,
        SUM.replace("%x, %c", '%x, %c {mhlo.sharding = "{replicated}", _note = 1, device = ""}'),
    ],
)
def test_spellings_of_one_function(text):
    Path("m.txt").write_bytes(text.encode())
    assert ingot.compile("m.txt")["main"](np.float32([10, 20])).tolist() == [11, 22]


def test_ports_may_be_named():
    text = SUM.replace(
        f"%x: {T}) -> {T}", f'%x: {T} {{ingot.name = "a"}}) -> ({T} {{ingot.name = "b"}})'
    )
    assert ingot.compile(text).jit().run({"a": np.float32([0, 0])})["b"].tolist() == [1, 2]


BAD = {
    "syntax": (function(f"%y = stablehlo.add %x %x : {T}"), "line 2, column 23"),
    "undefined": (function(f"%y = stablehlo.abs %z : {T}"), "line 2, column 1"),
    "type": (function(f"%y = stablehlo.abs %x : ({T}) -> tensor<3xf32>"), "tensor<3xf32>"),
    "count": (plus("dense<[1.0, 2.0, 3.0]>"), "line 2"),
    "resource": (plus("dense_resource<gone>"), "gone"),
    "unknown": (
        function(
            f"%a = foo.bar %x : {T}",
            f"%y = stablehlo.custom_call @mine(%a) : ({T}) -> {T}",
        ),
        "foo.bar (line 2, column 1), custom call @mine (line 3",
    ),
    "nesting": (plus("dense<1.0>").replace(T, "tuple<" * 9999, 1), "deep"),
    "recursion": (function(f"%y = call @main(%x) : ({T}) -> {T}"), "deep"),
    "attribute": (SUM.replace("%x, %c", "%x, %c {saturate = true}"), "attribute 'saturate'"),
    "field": (
        function(
            '%y = "stablehlo.dot_general"(%x, %x) {dot_dimension_numbers = #stablehlo.dot<'
            "lhs_batching_dimensions = [0], rhs_batching_dimensions = [0], lhs_ragged = [0]>}"
            f" : ({T}, {T}) -> {T}"
        ),
        "attribute 'lhs_ragged'",
    ),
    "comparison": (
        function(f"%y = stablehlo.compare LT, %x, %x, UNSIGNED : ({T}, {T}) -> tensor<2xi1>"),
        "must be FLOAT",
    ),
    "cut": (SUM[:-10], "line 4"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_text(ingot_cli, name):
    text, cause = BAD[name]
    Path("m.mlir").write_text(text)
    assert cause in ingot_cli("compile", "m.mlir", "-o", "m.so", status=2).stderr
    assert not Path("m.so").exists()


def test_an_unknown_function_lists_the_known(ingot_cli):
    Path("m.mlir").write_text(SUM.replace("main", "first") + SUM.replace("main", "second"))
    for flags in (["--function=third"], []):
        error = ingot_cli("run", "m.mlir", "--input=2xf32=0", *flags, status=2).stderr
        assert "first" in error
        assert "second" in error


def test_shapes_and_constants_need_a_main(ingot_cli):
    text = SUM.replace("main", "first") + SUM.replace("main", "second")
    Path("m.mlir").write_text(text.replace("tensor<2xf32>) ->", "tensor<?xf32>) ->"))
    for flag in "--input-shapes=input0:[2]", "--constant=input0=2xf32=0":
        assert "'main'" in ingot_cli("compile", "m.mlir", "-o", "m.so", flag, status=2).stderr
    flags = ["--function=second", "--input-shapes=input0:[2]", "--fill-mode=ones"]
    assert "2xf32=2 3" in ingot_cli("run", "m.mlir", *flags).stdout


@pytest.mark.parametrize(("largest", "expected"), [("true", [7, 5]), ("false", [5, 7])])
def test_top_k_heeds_its_direction(largest, expected):
    text = function(
        f"%y:2 = stablehlo.custom_call @mhlo.topk(%x) {{mhlo.attributes = {{k = 2 : i64, "
        f"largest = {largest}}}}} : ({T}) -> ({T}, tensor<2xi32>)"
    )
    assert ingot.compile(text)["main"](np.float32([5, 7])).tolist() == expected


@pytest.mark.parametrize(("name", "exact"), [("exponential", np.exp), ("tanh", np.tanh)])
def test_the_highest_accuracy_is_rounded_correctly(name, exact):
    accuracy = "#stablehlo.result_accuracy<mode = #stablehlo.result_accuracy_mode<HIGHEST>>"
    text = function(f"%y = stablehlo.{name} %x {{result_accuracy = {accuracy}}} : {T}")
    x = np.linspace(-3, 3, 999, dtype="float32")
    y = ingot.compile(text.replace("<2x", "<999x"))["main"](x)
    np.testing.assert_array_equal(y, exact(x.astype(float)).astype("float32"))


@pytest.mark.parametrize(("expected", "status"), [("[2.0, 4.0]", 0), ("[2.0, 4.1]", 1)])
def test_a_file_checks_itself(ingot_cli, expected, status):
    Path("m.mlir").write_text(f"""func.func @doubles() {{
      %x = stablehlo.constant dense<[1.0, 2.0]> : {T}
      %y = stablehlo.add %x, %x : {T}
      check.expect_almost_eq_const %y, dense<{expected}> : {T}
      func.return
    }}""")
    assert ("line 4" in ingot_cli("run", "m.mlir", status=status).stderr) == bool(status)


@pytest.mark.parametrize(
    "check",
    [
        f'"check.expect_eq_const"(%x) <{{value = dense<1.0> : {T}}}> : ({T}) -> ()',
        f"%ok = stablehlo.custom_call @check.eq(%x, %y) : ({T}, {T}) -> tensor<i1>",
    ],
)
def test_other_spellings_of_checks(check):
    main = ingot.compile(function(f"%y = stablehlo.constant dense<1.0> : {T}", check))["main"]
    main(np.float32([1, 1]))
    with pytest.raises(ingot.UserError, match="the check failed"):
        main(np.float32([1, 1.001]))


def test_damaged_text_is_refused_or_compiled():
    text = (ROOT / "examples/suite/layer.mlir").read_text()
    draw = random.Random(0)
    refused = 0
    for _ in range(400):
        start, other = draw.randrange(len(text)), draw.randrange(len(text))
        damaged = text[:start] + text[other : other + draw.randrange(4)] + text[start + 2 :]
        try:
            ingot.compile(damaged.encode())
        except ingot.UserError:
            refused += 1
    assert 200 < refused < 400
