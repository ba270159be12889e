"""Matrix products."""

from typing import Any

from ingot.torch._ir import Value, ir
from ingot.torch._lowerings.table import Op, aten, lowers, widened


@lowers(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default)
def _matmul(op: Op, a: Value, b: Value) -> Value:
    return ir.matmul(a, b)


@lowers(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def _add_product(op: Op, addend: Value, a: Value, b: Value, *, beta: Any, alpha: Any) -> Value:
    def times(x: Value, factor: Any) -> Value:
        return x if factor == 1 else x * op.tensor(factor, widened(op.dtype))

    product = times(ir.matmul(ir.widen(a), ir.widen(b)), alpha)
    # Even a NaN in the addend is ignored then.
    return product if beta == 0 else product + times(ir.widen(addend), beta)
