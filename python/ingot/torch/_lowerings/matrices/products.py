"""Matrix products."""

from typing import Any

from ingot.torch._ir import Value, ir
from ingot.torch._lowerings.elementwise import equal, where
from ingot.torch._lowerings.table import Op, aten, lowers


@lowers(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default)
def _matmul(op: Op, a: Value, b: Value) -> Value:
    return ir.matmul(a, b)


def _scaled_sum(op: Op, addend: Value, beta: Any, product: Value, alpha: Any) -> Value:
    """Where `beta` is 0, even a NaN in the addend is ignored."""

    def times(x: Value, factor: Any) -> Value:
        return x if factor == 1 else x * op.tensor(factor, product.dtype)

    if beta == 0:
        return times(product, alpha)
    addend = ir.widen(addend)
    if isinstance(beta, ir.Value | ir.Sym):
        addend = where(equal(op.tensor(beta, "float64"), 0), 0, addend)
    return times(product, alpha) + times(addend, beta)


@lowers(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def _add_product(op: Op, addend: Value, a: Value, b: Value, *, beta: Any, alpha: Any) -> Value:
    return _scaled_sum(op, addend, beta, ir.matmul(ir.widen(a), ir.widen(b)), alpha)


@lowers(aten.addbmm.default)
def _add_products(op: Op, addend: Value, a: Value, b: Value, *, beta: Any, alpha: Any) -> Value:
    total = ir.contract(ir.move_axis(ir.widen(a), 0, 1), ir.widen(b), 0, 2)
    return _scaled_sum(op, addend, beta, total, alpha)
