"""Globals, and the wrappers that IREE's lowering puts around a function."""

from pathlib import Path

import numpy as np
import pytest

import ingot

pytestmark = pytest.mark.usefixtures("in_tmp_path")

T = "tensor<2xf32>"


def load(text):
    Path("m.mlir").write_text(text.replace("$T", T))
    return ingot.compile("m.mlir").jit()


COUNTER = """
util.global private @step : $T
ml_program.global private mutable @total(dense<[1.0, -0.0]> : $T) : $T
util.global private mutable @last = 7 : i32
util.initializer {
  %c = stablehlo.constant dense<[10.0, 20.0]> : $T
  util.global.store %c, @step : $T
  util.return
}
util.func private @advance() {
  %step = util.global.load immutable @step : $T
  %old = ml_program.global_load @total : $T
  %new = stablehlo.add %old, %step : $T
  ml_program.global_store @total = %new : $T
  util.return
}
util.func public @read() -> $T {
  %total = ml_program.global_load @total : $T
  util.return %total : $T
}
util.func public @swap(%new: i32) -> i32 {
  %old = util.global.load @last : i32
  util.global.store %new, @last : i32
  util.return %old : i32
}
"""


def test_functions_share_the_state():
    module = load(f"""{COUNTER} func.func @twice() {{
      util.call @advance() : () -> ()
      util.call @advance() : () -> ()
      return
    }}""")
    assert module["read"]().tobytes() == np.float32([1, -0.0]).tobytes()
    module["twice"]()
    assert [module["swap"](np.int32(x)) for x in (3, 4)] == [7, 3]
    assert module["read"]().tolist() == [21, 40]
    module.reset_state()
    assert module["read"]().tolist() == [1, 0]


def test_stores_in_branches_and_loops():
    module = load(f"""{COUNTER} func.func @main(%n: tensor<i32>, %p: tensor<i1>) -> $T {{
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %r = stablehlo.while(%i = %zero) : tensor<i32> cond {{
        %c = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %c : tensor<i1>
      }} do {{
        "stablehlo.if"(%p) ({{
          util.call @advance() : () -> ()
          stablehlo.return
        }}, {{
          stablehlo.return
        }}) : (tensor<i1>) -> ()
        %j = stablehlo.add %i, %one : tensor<i32>
        stablehlo.return %j : tensor<i32>
      }}
      %total = util.call @read() : () -> $T
      return %total : $T
    }}""")
    totals = [module["main"](np.int32(n), np.bool_(p))[0] for n, p in [(3, 1), (2, 0), (1, 1)]]
    assert totals == [31, 31, 41]


def test_each_test_starts_from_the_initial_values():
    test = """func.func @NAME() {
      util.call @advance() : () -> ()
      %total = util.call @read() : () -> $T
      check.expect_eq_const(%total, dense<[11.0, 20.0]> : $T) : $T
      return
    }"""
    module = load(COUNTER + test.replace("NAME", "a") + test.replace("NAME", "b"))
    module["main"]()
    module["a"]()
    with pytest.raises(ingot.Error, match="the check failed"):
        module["b"]()


def test_the_generic_form():
    module = load("""
    "util.global"() <{initial_value = 3 : i32, is_mutable, sym_name = "n", type = i32}> : () -> ()
    "util.func"() <{function_type = (!hal.buffer_view, i32) -> (!hal.buffer_view, i32),
                    sym_name = "f"}> ({
    ^bb0(%b: !hal.buffer_view, %new: i32):
      %x = "hal.tensor.import"(%b) <{target_encoding = $T}> : (!hal.buffer_view) -> $T
      %n = "util.global.load"() <{global = @n}> : () -> i32
      "util.global.store"(%new) <{global = @n}> : (i32) -> ()
      %y = "hal.tensor.export"(%x) <{source_encoding = $T}> : ($T) -> !hal.buffer_view
      "util.return"(%y, %n) : (!hal.buffer_view, i32) -> ()
    }) : () -> ()""")
    assert [module["main"](np.float32([1, 2]), np.int32(9))[1] for _ in range(2)] == [3, 9]


PAIR = """
util.func public @f$async(%in: !hal.buffer_view, %out: !hal.buffer, %wait: !hal.fence,
                          %done: !hal.fence) -> !hal.buffer_view attributes {iree.abi.stub} {
  %d = hal.buffer_view.dim<%in : !hal.buffer_view>[0] : index
  %n = util.assume.int %d<umin = 1, umax = 99> : index
  %x = hal.tensor.import wait(%wait) => %in "x" : !hal.buffer_view
         -> tensor<?xui8> as tensor<?xi8>{%n}
  %y = stablehlo.negate %x : tensor<?xi8>
  %a = hal.tensor.alias wait(%wait) => %y : tensor<?xi8>{%n} to %out : !hal.buffer
  %b = hal.tensor.barrier join(%a : tensor<?xi8>) => %done : !hal.fence
  %r = hal.tensor.export %b : tensor<?xi8>{%n} -> !hal.buffer_view
  util.return %r : !hal.buffer_view
}
util.func public @f(%in: !hal.buffer_view, %out: !hal.buffer) -> !hal.buffer_view {
  %none = util.null : !hal.fence
  %c-1_i32 = arith.constant dense<-1> : tensor<i32>
  %device = hal.devices.get %c-1_i32 : !hal.device
  %fence = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
  %r = util.call @f$async(%in, %out, %none, %fence)
         : (!hal.buffer_view, !hal.buffer, !hal.fence, !hal.fence) -> !hal.buffer_view
  %status = hal.fence.await until([%fence]) timeout_millis(%c-1_i32) flags("None") : i32
  util.status.check_ok %status, "it timed out"
  util.return %r : !hal.buffer_view
}"""


def test_an_asynchronous_pair_is_one_function_of_tensors():
    assert load(PAIR)["main"](np.uint8([1, 2, 255])).tolist() == [-1, -2, 1]


STORE = "func.func @main(%x: $T) { util.global.store %x, @g : $T return }"
BAD = {
    "undefined": (STORE, "the global 'g' is not defined"),
    "immutable": ("util.global @g : $T " + STORE, "'g' is not mutable"),
    "type": ("util.global mutable @g : tensor<3xf32> " + STORE, "declared as tensor<3xf32>"),
    "open": ("util.global mutable @g : tensor<?xf32> " + STORE, "its shape must be fixed"),
    "twice": ("util.global @g : $T util.global @g : $T " + STORE, "defined twice"),
    "in place": (PAIR.replace("to %out", "to %in"), "changes an input in place"),
}


@pytest.mark.parametrize(("text", "message"), BAD.values(), ids=BAD)
def test_faults_are_named(text, message):
    with pytest.raises(ingot.UserError, match=message):
        load(text)


def test_stores_in_scf():
    module = load(f"""{COUNTER} func.func @main(%n: index) -> $T {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      scf.for %i = %zero to %n step %one {{
        %later = arith.cmpi sgt, %i, %zero : index
        scf.if %later {{
          util.call @advance() : () -> ()
        }}
      }}
      %end = scf.while (%i = %zero) : (index) -> index {{
        util.call @advance() : () -> ()
        %more = arith.cmpi slt, %i, %one : index
        scf.condition(%more) %i : index
      }} do {{
      ^bb0(%i: index):
        %j = arith.addi %i, %one : index
        scf.yield %j : index
      }}
      %total = util.call @read() : () -> $T
      return %total : $T
    }}""")
    assert [module["main"](np.int64(n))[0] for n in (4, 0)] == [51, 71]
