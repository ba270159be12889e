"""Reading at positions that come from data."""

from typing import Any

from ingot.torch._ir import Value, ir
from ingot.torch._lowerings.table import Op, aten, lowers


@lowers(aten.embedding.default)
def _embedding(op: Op, table: Value, indices: Value, *_: Any) -> Value:
    return ir.take(table, indices, 0)
