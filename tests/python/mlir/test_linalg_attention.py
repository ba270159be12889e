"""Attention whose softmax is written out in loops, as MLIR's own decomposition leaves it."""

import numpy as np
import pytest
from linalg_text import floats, function

import ingot

ROWS = "tensor<6xf32>"
SCORES = "tensor<6x20xf32>"


def loops(result, body, inputs, output):
    """Over each score, whose elements are %x, and that of its row %y."""
    operands = [*inputs.items(), output]
    maps = ", ".join(f"affine_map<(q, k) -> ({'q' if x == ROWS else 'q, k'})>" for _, x in operands)
    kind = "reduction" if output[1] == ROWS else "parallel"
    block = ", ".join(f"%{x}: f32" for x in ("x", "y", "unused")[: len(operands)])
    return f"""{result} = linalg.generic
        {{indexing_maps = [{maps}], iterator_types = ["parallel", "{kind}"]}}
        ins({", ".join(inputs)} : {", ".join(inputs.values())}) outs({output[0]} : {output[1]}) {{
      ^bb0({block}):
        {body}
        linalg.yield %z : f32
    }} -> {output[1]}"""


def attention(larger, start):
    power = "%t = arith.subf %x, %y : f32\n%z = math.exp %t : f32"
    blank = "%blank", SCORES
    return f"""
        %blank = arith.constant dense<0.0> : {SCORES}
        %zeros = arith.constant dense<0.0> : {ROWS}
        %first = arith.constant {start} : f32
        %start = linalg.fill ins(%first : f32) outs(%zeros : {ROWS}) -> {ROWS}
        %products = linalg.matmul ins(%a, %b : $A, $B) outs(%blank : {SCORES}) -> {SCORES}
        %s = arith.addf %products, %d : {SCORES}
        {loops("%m", f"%z = {larger} : f32", {"%s": SCORES}, ("%start", ROWS))}
        {loops("%e", power, {"%s": SCORES, "%m": ROWS}, blank)}
        {loops("%n", "%z = arith.addf %x, %y : f32", {"%e": SCORES}, ("%zeros", ROWS))}
        {loops("%w", "%z = arith.divf %x, %y : f32", {"%e": SCORES, "%n": ROWS}, blank)}
        %none = arith.constant dense<0.0> : $R0
        %r0 = linalg.matmul ins(%w, %c : {SCORES}, $C) outs(%none : $R0) -> $R0"""


@pytest.mark.parametrize(
    ("larger", "start", "is_softmax"),
    [
        ("arith.maximumf %x, %y", "0xFF800000", True),
        ("arith.maximumf %y, %x", "-3.40282347E+38", True),
        ("arith.maxnumf %x, %y", "0xFF800000", True),
        ("arith.maxnumf %x, %y", "-3.40282347E+38", True),
        ("arith.maxnumf %y, %x", "0xFFC00000", True),
        ("arith.maximumf %x, %y", "0xFFC00000", False),
        ("arith.maxnumf %x, %y", "0.0", False),
        ("arith.minnumf %x, %y", "0x7F800000", False),
    ],
)
def test_it_is_fused_where_that_changes_nothing(larger, start, is_softmax, tmp_path):
    mask = np.zeros((6, 20), np.float32)
    mask[0, 3], mask[1], mask[2], mask[3, 5], mask[4] = np.nan, np.nan, -np.inf, np.inf, -1000
    mask[5, ::2] = -np.inf
    inputs = [floats(6, 8), floats(8, 20), floats(20, 4), mask]
    text = function(attention(larger, start), inputs, [floats(6, 4)])
    fused = ingot.compile(text, dump_to=tmp_path)["main"](*inputs)
    plain = ingot.compile(text, disabled_passes=["attention"])["main"](*inputs)
    assert ("softmax_product" in next(tmp_path.glob("*-attention.txt")).read_text()) == is_softmax
    np.testing.assert_allclose(fused, plain, 1e-5, 1e-5)
    if is_softmax:
        assert np.isnan(fused).all(axis=1).tolist() == [True] * 4 + [False] * 2
